//! Copies `tensor/src/sync.rs` with loom's locks in place of the standard ones.

use std::path::Path;
use std::{env, fs};

const SOURCE: &str = "../../tensor/src/sync.rs";

const CHANGES: [(&str, &str); 5] = [
    ("use std::sync::{self, ", "use loom::sync;\nuse std::sync::{"),
    ("std::thread::yield_now", "loom::thread::yield_now"),
    ("const fn", "fn"),
    // Loom replays schedules, so none may depend on the clock.
    ("start.elapsed() > patience", "{ let _ = (start, patience); false }"),
    ("//!", "//"),
];

fn main() {
    println!("cargo::rerun-if-changed={SOURCE}");
    let text = CHANGES.iter().fold(fs::read_to_string(SOURCE).unwrap(), |text, (old, new)| {
        assert!(text.contains(old), "{SOURCE} no longer has {old:?}; update CHANGES");
        text.replace(old, new)
    });
    fs::write(Path::new(&env::var_os("OUT_DIR").unwrap()).join("sync.rs"), text).unwrap();
}
