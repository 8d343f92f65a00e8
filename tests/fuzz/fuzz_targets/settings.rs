//! Gives any text to each variable in turn. It is read, whatever its padding, or refused in one line.

#![no_main]
#![allow(dead_code, reason = "the hooks read the settings")]

#[path = "../../../hooks/src/hooking/rules.rs"]
mod hooking;
#[path = "../../../hooks/src/settings.rs"]
mod settings;

use std::cell::RefCell;
use std::ffi::{CStr, CString};

use settings::Settings;

/// The variables that the parser asks for.
fn names() -> Vec<CString> {
    let names = RefCell::new(Vec::new());
    let note = |name: &CStr| {
        names.borrow_mut().push(name.to_owned());
        None
    };
    assert!(Settings::read(note).is_ok());
    names.into_inner()
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    for name in names() {
        let read = |value: &str| Settings::read(|asked| (*asked == *name).then(|| value.to_owned()));
        let result = read(text);
        assert_eq!(result.is_ok(), read(&format!(" {text}, ")).is_ok(), "padding matters to {name:?}");
        match result {
            Ok(settings) => {
                assert_ne!(settings.io.workers, Some(0));
                assert!(settings.stack_size.is_none_or(|size| size > 0 && size % runtime::arch::PAGE == 0));
            }
            Err(bad) => {
                let message = bad.to_string();
                assert!(message.starts_with(name.to_str().unwrap()) && !message.contains('\n'), "{message}");
            }
        }
    }
});
