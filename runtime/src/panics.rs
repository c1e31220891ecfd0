//! Turns a library's panic into an error, so that an odd file costs only its own record.

use std::any::Any;
use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;
use std::thread;

thread_local! {
    static IS_CONTAINED: Cell<bool> = const { Cell::new(false) };
}

/// Runs a library's code. If it panics, this gives the first line of its message and prints nothing,
/// and whatever it was writing holds arbitrary bytes.
pub fn contain_panic<T>(library: impl FnOnce() -> T) -> Result<T, String> {
    silence_contained_panics();
    let was_contained = IS_CONTAINED.replace(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(library));
    IS_CONTAINED.set(was_contained);
    outcome.map_err(|cause| panic_message(&*cause).lines().take(1).collect())
}

/// What a caught panic said.
pub fn panic_message(cause: &(dyn Any + Send)) -> &str {
    let text = cause.downcast_ref::<String>().map(String::as_str);
    text.or(cause.downcast_ref().copied()).unwrap_or("it gave no reason")
}

/// Every other panic still reaches the hook that the program had.
fn silence_contained_panics() {
    static SILENCED: Once = Once::new();
    // The hook cannot be changed during a panic, and a program that aborts needs the message.
    if cfg!(panic = "unwind") && !thread::panicking() {
        SILENCED.call_once(|| {
            let report = panic::take_hook();
            panic::set_hook(Box::new(move |info| {
                if !IS_CONTAINED.get() {
                    report(info);
                }
            }));
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_is_an_ordinary_error() {
        let text = contain_panic(|| Vec::<u8>::new().remove(3)).unwrap_err();
        assert!(text.contains("index") && !IS_CONTAINED.get(), "{text}");
    }
}
