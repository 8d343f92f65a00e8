//! Keeps the tables in `docs/compatibility.md` the same as the table of system calls.
//! `make docs` rewrites them.

use std::{env, fs};

use eastio::syscalls::Way;
use eastio::syscalls::table::ROWS;

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/compatibility.md");
const MARKER: &str = "<!-- The rest is generated from src/syscalls/table.rs by `make docs`. -->\n";

fn introduction(way: Way) -> &'static str {
    match way {
        Way::Parks => "Where the call would block, the fiber parks and its worker runs another.",
        Way::Emulated => "eastio answers the call, or adjusts it and keeps track of what it did.",
        Way::Slow => "The fiber gives its worker to a spare kernel thread, then blocks in the kernel.",
        Way::Binds => "The thread gets a kernel thread of its own.",
        Way::Diverges => {
            "The thread gets a kernel thread of its own, and its later threads inherit the setting."
        }
        Way::Passes => "The kernel gets the call as it is, but never with one of eastio's descriptors.",
    }
}

fn tables() -> String {
    let mut text = String::new();
    for rows in ROWS.chunk_by(|one, next| one.way == next.way) {
        let way = rows[0].way;
        text += &format!("\n### {way:?}\n\n{}\n\n| Calls | Notes |\n|---|---|\n", introduction(way));
        for row in rows {
            let calls: Vec<_> = row.calls.iter().flatten().map(|call| format!("`{call}`")).collect();
            text += &format!("| {} | {} |\n", calls.join(", "), row.note);
        }
    }
    text
}

#[test]
fn the_page_shows_the_table_as_it_is() {
    let page = fs::read_to_string(PAGE).unwrap();
    let (written, _) = page.split_once(MARKER).unwrap_or_else(|| panic!("{PAGE} lacks the line {MARKER}"));
    let current = [written, MARKER, &tables()].concat();
    if env::var_os("UPDATE_DOCS").is_some() {
        fs::write(PAGE, current).unwrap();
    } else {
        assert!(page == current, "docs/compatibility.md is out of date: run `make docs`");
    }
}
