//! Making items on many threads and using them in order.

use std::panic::{AssertUnwindSafe, catch_unwind};

use infeed_engine::{Error, ErrorKind, Result};

/// [`infeed_runtime::for_each_in_order`], with a panic as an error.
pub fn for_each_in_order<S: Default, T: Send>(
    len: usize,
    threads: usize,
    make: impl Fn(&mut S, usize) -> Result<T> + Sync,
    consume: impl FnMut(T) -> Result<()> + Send,
) -> Result<()> {
    let work = || infeed_runtime::for_each_in_order(len, threads, make, consume);
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| {
        Err(Error::new(ErrorKind::Panic, "a worker panicked; please report it"))
    })
}
