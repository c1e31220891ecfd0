//! Numbers and names as people read them.

use infeed::internal::runtime::Thousands;

/// Three significant figures, or the whole number if that has more.
pub fn number(value: f64) -> String {
    match value.abs() {
        0.0 => "0".into(),
        99.95.. => Thousands(value.round() as u64).to_string(),
        9.995.. => format!("{value:.1}"),
        0.9995.. => format!("{value:.2}"),
        _ => format!("{value:.3}"),
    }
}

/// A count with its noun.
pub fn count(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", Thousands(count), if count == 1 { "" } else { "s" })
}

/// Keeps names from the data from acting on the terminal.
pub fn printable(text: &str) -> String {
    text.chars()
        .map(|c| if c.is_control() { c.escape_default().to_string() } else { c.into() })
        .collect()
}

pub fn rate(samples_per_second: f64) -> String {
    format!("{} samples/s", number(samples_per_second))
}

pub fn percent(share: f64) -> String {
    format!("{:.1}%", share * 100.0)
}

pub fn time(seconds: f64) -> String {
    match seconds {
        1.0.. => format!("{} s", number(seconds)),
        1e-3.. => format!("{} ms", number(seconds * 1e3)),
        _ => format!("{} µs", number(seconds * 1e6)),
    }
}

/// A value with a decimal prefix on its unit, such as `1.20 GB`.
pub fn prefixed(value: f64, unit: &str) -> String {
    let prefixes = [(1e15, "P"), (1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")];
    let (scale, prefix) =
        prefixes.into_iter().find(|&(scale, _)| value >= scale).unwrap_or((1.0, ""));
    format!("{} {prefix}{unit}", number(value / scale))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_keep_three_figures() {
        assert_eq!(
            [0.0, 0.5, 9.996, 99.96, 1207.4].map(number),
            ["0", "0.500", "10.0", "100", "1,207"]
        );
        assert_eq!([2.5, 0.0123, 4e-5].map(time), ["2.50 s", "12.3 ms", "40.0 µs"]);
        assert_eq!(prefixed(1.97e14, "FLOP/s"), "197 TFLOP/s");
        assert_eq!([1, 2000].map(|n| count(n, "shard")), ["1 shard", "2,000 shards"]);
    }
}
