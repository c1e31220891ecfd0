//! Checks of numbers that several ops share.

use crate::error::{Result, ensure};

pub(crate) fn check_probability(p: f64) -> Result {
    ensure!((0.0..=1.0).contains(&p), "p is {p}, but a probability is from 0 to 1");
    Ok(())
}

/// Checks that a range is finite, in order and within `[least, most]`.
pub(crate) fn check_range(name: &str, [low, high]: [f64; 2], [least, most]: [f64; 2]) -> Result {
    ensure!(low.is_finite() && high.is_finite(), "{name} must be finite");
    ensure!(low <= high, "{name} is ({low}, {high}); put the smaller number first");
    ensure!(low >= least, "{name} reaches {low}, but must be at least {least}");
    ensure!(high <= most, "{name} reaches {high}, but must be at most {most}");
    Ok(())
}

/// Checks a level from 0 to 255. A fraction below 1 was surely meant for values from 0 to 1.
pub(crate) fn check_level(name: &str, level: f64) -> Result {
    ensure!((0.0..=255.0).contains(&level), "{name} is {level}, but must be from 0 to 255");
    ensure!(
        level == 0.0 || level >= 1.0,
        "{name} is {level}, but it is a level from 0 to 255, even for floats; multiply it by 255"
    );
    Ok(())
}

/// The limits of a factor that must be positive.
pub(crate) const POSITIVE: [f64; 2] = [1e-6, 1e6];

/// The limits of a number that only has to be sensible.
pub(crate) const ANY: [f64; 2] = [-1e6, 1e6];
