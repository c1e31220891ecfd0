//! Mutation for TOML and JSON, where most changes to single bytes end in a syntax error.

const NUMBERS: &str = "0 1 2 3 7 -1 255 256 65536 2147483648 4294967295 4294967296 \
    1099511627776 4611686018427387904 9223372036854775807 -9223372036854775808 \
    18446744073709551615 0.5 -0.5 0.999999 1e-9 1e-320 1e9 1e38 1e308 -1e308 nan inf -inf \
    [] [0,0] [1,1] [9,2] [1,1e30] [1,2,3] [4,4294967296]";

/// Swaps a number for an awkward one in half of the calls, and leaves the rest to libFuzzer.
pub fn mutate(data: &mut [u8], len: usize, max_len: usize, seed: u32) -> usize {
    let in_number = |byte: &u8| byte.is_ascii_digit() || b".-e".contains(byte);
    let starts_number = |&at: &usize| data[at].is_ascii_digit() && b" [:=,".contains(&data[at - 1]);
    let starts: Vec<_> = (1..len).filter(starts_number).collect();
    let (numbers, seed) = (NUMBERS.split_whitespace().collect::<Vec<_>>(), seed as usize);
    if seed.is_multiple_of(2) || starts.is_empty() {
        return libfuzzer_sys::fuzzer_mutate(data, len, max_len);
    }
    let start = starts[(seed >> 1) % starts.len()];
    let end = start + data[start..len].iter().take_while(|byte| in_number(byte)).count();
    let number = numbers[(seed >> 16) % numbers.len()].as_bytes();
    let text = [&data[..start], number, &data[end..len]].concat();
    let len = text.len().min(max_len);
    data[..len].copy_from_slice(&text[..len]);
    len
}
