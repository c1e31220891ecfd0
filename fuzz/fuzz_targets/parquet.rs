//! A Parquet file.
#![no_main]

use infeed_fuzz::files::read_whatever_opens;

libfuzzer_sys::fuzz_target!(
    // A panic of the Parquet library is caught and called damage. Any other still ends the run.
    init: drop(std::panic::take_hook()),
    |input: &[u8]| read_whatever_opens(input)
);
