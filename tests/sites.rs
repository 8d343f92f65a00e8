//! Checks the sites that the gate would patch against objdump's reading of the same files.
//! `scripts/glibc-matrix.sh sites VERSION...` runs the test of a glibc, with the directory in `GLIBC_DIRECTORY`.

use std::collections::BTreeSet;
use std::ffi::CString;
use std::mem::offset_of;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use eastio::arch::site::{Landmarks, Maker, Route, Traits};
use eastio::gate::{Object, Survey};
use eastio::syscalls::table;
use libc::{Elf64_Ehdr, Elf64_Phdr, PT_LOAD};

const OBJECTS: [&str; 5] =
    ["libc.so.6", "ld-linux-x86-64.so.2", "libpthread.so.0", "librt.so.1", "libanl.so.1"];

/// Each planned `syscall` and the bytes that move with it, as addresses in the file.
fn planned(path: &Path, maker: Maker) -> Vec<(usize, Range<usize>, Route)> {
    let file = fs::read(path).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
    assert!(file.starts_with(b"\x7fELF\x02"), "{} is not a 64-bit ELF file", path.display());
    // SAFETY: the slice is as long as the header, and any bytes are one.
    let elf = unsafe { file[..size_of::<Elf64_Ehdr>()].as_ptr().cast::<Elf64_Ehdr>().read_unaligned() };
    let headers = file[elf.e_phoff as usize..].chunks_exact(size_of::<Elf64_Phdr>()).take(elf.e_phnum.into());
    // SAFETY: as above.
    let headers: Vec<_> =
        headers.map(|bytes| unsafe { bytes.as_ptr().cast::<Elf64_Phdr>().read_unaligned() }).collect();
    let mut image = Vec::new();
    for segment in headers.iter().filter(|header| header.p_type == PT_LOAD) {
        image.resize(segment.p_vaddr as usize, 0);
        image.extend(&file[segment.p_offset as usize..][..segment.p_filesz as usize]);
    }
    let (base, path) = (image.as_ptr() as usize, CString::new(path.as_os_str().as_bytes()).unwrap());
    // SAFETY: the image holds every segment, and outlives the object.
    let object = unsafe { Object::new(&path, base, &headers) };
    let survey = Survey::of(&object, maker);
    let findings =
        survey.code().map(|code| survey.findings(&code).unwrap_or_else(|refusal| panic!("{refusal}")));
    let sites = findings.flat_map(|found| {
        assert_eq!(found.uncaught.map(|address| address - base), None, "{path:?} would need the net");
        found.sites
    });
    sites
        .map(|site| (site.address - base, site.moved.start - base..site.moved.end - base, site.route))
        .collect()
}

struct Instruction {
    address: usize,
    text: String,
}

impl Instruction {
    fn is_branch(&self) -> bool {
        let starts = ["j", "call", "loop", "xbegin"];
        self.text.split(' ').any(|word| starts.iter().any(|start| word.starts_with(start)))
    }

    fn target(&self) -> Option<usize> {
        let (before, _) =
            self.text.split_once(" <").filter(|_| self.is_branch() && !self.text.contains('#'))?;
        hexadecimal(before.rsplit(' ').next()?)
    }

    fn is_padding(&self) -> bool {
        self.text.contains("nop") || self.text == "xchg %ax,%ax"
    }

    /// Whether it names a call that the gate does not need: one not in the table, or the signal return.
    fn sets_unneeded_number(&self) -> bool {
        let number =
            self.text.strip_prefix("mov $0x").and_then(|rest| hexadecimal(rest.strip_suffix(",%eax")?));
        number.is_some_and(|number| !table::has_row(number)) || self.text == "mov $0xf,%rax"
    }
}

fn hexadecimal(text: &str) -> Option<usize> {
    usize::from_str_radix(text.trim(), 16).ok()
}

/// The instructions, and every address that a branch or a symbol names.
fn disassemble(path: &Path) -> (Vec<Instruction>, BTreeSet<usize>) {
    let output = Command::new("objdump").args(["--disassemble", "--no-show-raw-insn"]).arg(path).output();
    let output = output.expect("cannot run objdump, from binutils");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let listing = String::from_utf8(output.stdout).unwrap();
    let parse = |line: &str| {
        let (address, text) = line.split_once(":\t")?;
        Some(Instruction {
            address: hexadecimal(address)?,
            text: text.split_whitespace().collect::<Vec<_>>().join(" "),
        })
    };
    let code: Vec<_> = listing.lines().filter_map(parse).collect();
    let symbols = listing.lines().filter_map(|line| hexadecimal(line.strip_suffix(">:")?.split_once(' ')?.0));
    let targets = code.iter().filter_map(Instruction::target).chain(symbols).collect();
    (code, targets)
}

/// What is wrong with moving these bytes.
fn fault(
    code: &[Instruction],
    targets: &BTreeSet<usize>,
    call: usize,
    moved: &Range<usize>,
    route: Route,
) -> Option<&'static str> {
    let index = |address| code.binary_search_by_key(&address, |instruction| instruction.address);
    let (Ok(first), end @ (Ok(last) | Err(last))) = (index(moved.start), index(moved.end)) else {
        return Some("starts inside an instruction");
    };
    let inside = &code[first..last];
    let never_run =
        inside.iter().position(|one| one.text.starts_with("ret")).map_or(&[][..], |at| &inside[at + 1..]);
    if !inside.iter().filter(|one| one.text == "syscall").map(|one| one.address).eq([call]) {
        Some("does not hold its one syscall")
    } else if end.is_err() && never_run.is_empty() {
        Some("ends inside an instruction")
    } else if !never_run.iter().all(Instruction::is_padding) {
        Some("holds code after a return")
    } else if inside.iter().any(Instruction::is_branch) {
        Some("holds a branch")
    } else {
        targets
            .range(moved.start + 1..moved.end)
            .next()
            .filter(|_| route == Route::Window)
            .map(|_| "holds a branch target")
    }
}

/// Returns how many sites are planned.
fn check(path: &Path, maker: Maker) -> usize {
    let (sites, (code, targets)) = (planned(path, maker), disassemble(path));
    let entry = usize::from_ne_bytes(
        *fs::read(path).unwrap()[offset_of!(Elf64_Ehdr, e_entry)..].first_chunk().unwrap(),
    );
    let mut faults = Vec::new();
    for (call, moved, route) in &sites {
        faults
            .extend(fault(&code, &targets, *call, moved, *route).map(|fault| format!("{moved:#x?} {fault}")));
    }
    let is_left =
        |call: &Instruction| call.text == "syscall" && sites.iter().all(|site| site.0 != call.address);
    let left: Vec<_> = code.iter().zip(code.iter().skip(1)).filter(|(_, call)| is_left(call)).collect();
    for (before, call) in &left {
        // The loader's first instructions turn shadow stacks on, long before the gate opens.
        let is_start_up = (entry..entry + 64).contains(&call.address);
        if !is_start_up && (!before.sets_unneeded_number() || targets.contains(&call.address)) {
            faults.push(format!("the syscall at {:#x} is not planned", call.address));
        }
    }
    assert!(faults.is_empty(), "{}:\n{}", path.display(), faults.join("\n"));
    println!("{}: {} planned, {} left", path.display(), sites.len(), left.len());
    sites.len()
}

#[test]
#[ignore = "needs objdump and a glibc: run scripts/glibc-matrix.sh sites VERSION"]
fn objdump_agrees_with_every_site() {
    let directory = PathBuf::from(env::var_os("GLIBC_DIRECTORY").expect("GLIBC_DIRECTORY is not set"));
    let maker = |name: &str| {
        Maker::Glibc(
            Landmarks::default(),
            if name.starts_with("ld-") { Traits::LOADER } else { Traits::empty() },
        )
    };
    assert_ne!(OBJECTS.iter().map(|name| check(&directory.join(name), maker(name))).sum::<usize>(), 0);
}

/// OpenMP's library makes its futex calls inline.
#[test]
fn objdump_agrees_on_a_library_with_inline_calls() {
    let found =
        Command::new("gcc").arg("-print-file-name=libgomp.so").output().expect("cannot run gcc").stdout;
    assert_ne!(check(Path::new(String::from_utf8(found).unwrap().trim()), Maker::Other), 0);
}
