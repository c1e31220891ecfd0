//! A tar file. Each block that is marked as a header gets its right checksum.
#![no_main]

use infeed_fuzz::files::read_whatever_opens;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut file = input.to_vec();
    for block in file.chunks_exact_mut(512).filter(|block| &block[257..262] == b"ustar") {
        block[148..156].fill(b' ');
        let sum: u32 = block.iter().map(|&byte| u32::from(byte)).sum();
        block[148..155].copy_from_slice(format!("{sum:06o}\0").as_bytes());
    }
    read_whatever_opens(&file);
});
