//! Copies the few files that cannot be compiled under loom as they are.

use std::path::Path;
use std::{env, fs};

fn copy(source: &str, name: &str, changes: &[(&str, &str)]) {
    let source = format!("../../{source}");
    println!("cargo::rerun-if-changed={source}");
    let text = changes.iter().fold(fs::read_to_string(&source).unwrap(), |text, (old, new)| {
        assert!(text.contains(old), "{source} no longer has {old:?}; update build.rs");
        text.replace(old, new)
    });
    let copy = Path::new(&env::var_os("OUT_DIR").unwrap()).join(name);
    fs::write(copy, text.replace("//!", "//")).unwrap();
}

fn main() {
    let locks = [
        ("use std::sync::{self, ", "use loom::sync;\nuse std::sync::{"),
        ("std::thread::yield_now", "loom::thread::yield_now"),
        ("const fn", "fn"),
        // Loom replays schedules, so none may depend on the clock.
        ("start.elapsed() > patience", "{ let _ = (start, patience); false }"),
    ];
    copy("runtime/src/sync.rs", "sync.rs", &locks);
    // Its own tests would take loom's locks outside a model.
    copy("tensor/src/pool.rs", "buffer_pool.rs", &[("#[cfg(test)]", "#[cfg(any())]")]);
    copy("engine/src/loader/pool.rs", "task_pool.rs", &locks[1..2]);
}
