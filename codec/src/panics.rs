//! Turns a library decoder's panic into an error, so that an odd file costs only its own record.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;
use std::thread;

use crate::{Error, Format};

thread_local! {
    static IS_CONTAINED: Cell<bool> = const { Cell::new(false) };
}

/// Runs a library's code. If it panics, whatever it was writing holds arbitrary bytes.
pub(crate) fn contain<T>(
    format: Format,
    library: impl FnOnce() -> Result<T, Error>,
) -> Result<T, Error> {
    silence_contained_panics();
    let was_contained = IS_CONTAINED.replace(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(library));
    IS_CONTAINED.set(was_contained);
    outcome.unwrap_or_else(|cause| {
        let text = cause.downcast_ref::<String>().map(String::as_str);
        let text = text.or(cause.downcast_ref::<&str>().copied());
        let line = text.and_then(|text| text.lines().next());
        Err(Error::undecodable(format, line.unwrap_or("it gave no reason")))
    })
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
        let error = contain(Format::Gif, || Ok(Vec::<u8>::new().remove(3))).unwrap_err();
        let text = error.to_string();
        assert!(text.contains("GIF decoder cannot read") && text.contains("index"), "{text}");
        assert!(!text.contains("damaged") && !error.is_limit() && !IS_CONTAINED.get());
    }
}
