//! Names for addresses, from each object's symbol tables and from its separate debug file.

use std::cell::OnceCell;
use std::fs::{File, OpenOptions};
use std::ops::Range;
use std::os::unix::fs::OpenOptionsExt;

use object::read::elf::ElfFile64;
use object::{LittleEndian, Object, ObjectSymbol, ReadCache, SymbolKind};

use crate::process::{Module, Process};

struct Function {
    range: Range<u64>,
    name: String,
}

pub struct Place {
    /// The object's path, and the address in its file, as `addr2line` takes them.
    pub module: Option<(String, u64)>,
    /// The name, and the offset from its start.
    pub function: Option<(String, u64)>,
}

pub struct Symbols<'a> {
    process: &'a Process,
    tables: Vec<OnceCell<Vec<Function>>>,
}

impl<'a> Symbols<'a> {
    pub fn of(process: &'a Process) -> Self {
        Self { process, tables: process.modules.iter().map(|_| OnceCell::new()).collect() }
    }

    pub fn place(&self, address: u64) -> Place {
        let mut modules = self.process.modules.iter().zip(&self.tables);
        let Some((module, table)) = modules.find(|(module, _)| module.image.segment(address).is_some())
        else {
            return Place { module: None, function: None };
        };
        let address = address.wrapping_sub(module.image.bias);
        let table = table.get_or_init(|| functions(self.process.pid, module));
        let before = &table[..table.partition_point(|function| function.range.start <= address)];
        let function = before.last().filter(|function| function.range.contains(&address));
        Place {
            module: Some((module.path.clone(), address)),
            function: function.map(|function| (demangle(&function.name), address - function.range.start)),
        }
    }
}

fn demangle(name: &str) -> String {
    let rust = rustc_demangle::try_demangle(name).ok().map(|name| format!("{name:#}"));
    let cxx = || cpp_demangle::Symbol::new(name).ok().filter(|_| name.starts_with("_Z"))?.demangle().ok();
    rust.or_else(cxx).unwrap_or_else(|| name.into())
}

/// The process chooses the path, and a FIFO or a device must not be opened.
fn open(path: &str) -> Option<File> {
    std::fs::metadata(path).ok().filter(|status| status.is_file())?;
    OpenOptions::new().read(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(path).ok()
}

fn functions(pid: i32, module: &Module) -> Vec<Function> {
    let mut functions = Vec::new();
    // Only the first reaches a file that has been replaced, and only root may use it.
    let file = open(&format!("/proc/{pid}/map_files/{}", module.mapping));
    let file = file.or_else(|| open(&format!("/proc/{pid}/root{}", module.path)));
    if let Some([first, rest @ ..]) = file.and_then(|file| add_functions(file, &mut functions)).as_deref() {
        let rest: String = rest.iter().map(|byte| format!("{byte:02x}")).collect();
        let path = format!("/usr/lib/debug/.build-id/{first:02x}/{rest}.debug");
        let debug_file = open(&format!("/proc/{pid}/root{path}")).or_else(|| open(&path));
        debug_file.and_then(|file| add_functions(file, &mut functions));
    }
    // Of a function's aliases the plainest is kept: `read`, not `__libc_read`.
    functions
        .sort_by_key(|function| (function.range.start, function.name.starts_with('_'), function.name.len()));
    functions.dedup_by_key(|function| function.range.start);
    functions
}

/// Returns the file's build id.
fn add_functions(file: File, functions: &mut Vec<Function>) -> Option<Vec<u8>> {
    let data = &ReadCache::new(file);
    let elf = ElfFile64::<LittleEndian, _>::parse(data).ok()?;
    let symbols = elf.symbols().chain(elf.dynamic_symbols());
    functions.extend(
        symbols.filter(|symbol| symbol.kind() == SymbolKind::Text && symbol.size() != 0).filter_map(
            |symbol| {
                let name = symbol.name().ok()?.split('@').next()?.into();
                Some(Function { range: symbol.address()..symbol.address().checked_add(symbol.size())?, name })
            },
        ),
    );
    Some(elf.build_id().ok()??.to_vec())
}
