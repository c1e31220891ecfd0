//! A factor in 16-bit fixed point, for the cases in which that gives exactly the bytes of floats.
//!
//! Stretching a level's distance from a whole centre only needs that distance times the factor,
//! rounded down. Nearly every factor has a neighbour with 16 fractional bits that rounds alike.

/// Multiplies by `whole + fraction / 65536`.
#[derive(Clone, Copy)]
pub(super) struct Multiplier {
    pub whole: i16,
    pub fraction: i16,
}

impl Multiplier {
    #[inline(always)]
    pub fn exactly_like(factor: f32) -> Option<Self> {
        // A larger one would overflow.
        let below = (factor.abs() < 100.0).then(|| (f64::from(factor) * 65536.0).floor() as i32)?;
        for fixed in [below, below + 1] {
            let mut is_exact = true;
            for distance in -256..256 {
                let moved = factor * distance as f32;
                let floor = ((distance * fixed) >> 16) as f32;
                // Nearer than this to the next level, adding the centre might round up to it.
                is_exact &= (floor <= moved) & (moved - floor < 1.0 - 1.0 / 32768.0);
            }
            if is_exact {
                return Some(Self {
                    whole: ((fixed + 0x8000) >> 16) as i16,
                    fraction: fixed as i16,
                });
            }
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn most_factors_have_one_that_gives_every_level_from_every_centre() {
        let factors = (0..200).map(|step| step as f32 * 0.020_137 - 0.5);
        let found: Vec<_> =
            factors.filter_map(|it| Some((it, Multiplier::exactly_like(it)?))).collect();
        assert!(found.len() >= 180, "{}", found.len());
        for (factor, Multiplier { whole, fraction }) in found {
            for (centre, level) in (0..1 << 16).map(|at: i32| (at >> 8, at & 255)) {
                let distance = level - centre;
                let moved = distance * i32::from(whole) + ((distance * i32::from(fraction)) >> 16);
                let expected = (centre as f32 + factor * distance as f32) as u8;
                assert_eq!((centre + moved).clamp(0, 255), i32::from(expected), "{factor}");
            }
        }
    }
}
