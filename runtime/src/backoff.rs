//! The pauses between the tries at something that may work later.

use std::hash::{BuildHasher, RandomState};
use std::thread;
use std::time::Duration;

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

/// Pauses that double from 50 ms to 5 s.
#[derive(Default)]
pub struct Backoff {
    failures: u32,
}

impl Backoff {
    /// The tries that anything gets.
    pub const FEWEST_TRIES: u32 = 4;

    /// Counts a failure, and says how long to pause after it.
    pub fn pause(&mut self) -> Duration {
        let pause = LONGEST_PAUSE.min(FIRST_PAUSE * (1 << self.failures.min(16)));
        self.failures += 1;
        // Requests that failed together must not all return together.
        let jitter = (RandomState::new().hash_one(self.failures) % 1000) as f64 / 1000.0;
        pause.mul_f64(0.5 + jitter)
    }

    /// Tries up to [`FEWEST_TRIES`](Self::FEWEST_TRIES) times, for as long as errors may pass.
    pub fn retry<T, E>(
        may_pass: impl Fn(&E) -> bool,
        mut attempt: impl FnMut() -> Result<T, E>,
    ) -> Result<T, E> {
        let mut backoff = Self::default();
        loop {
            match attempt() {
                Err(error) if may_pass(&error) && backoff.failures + 1 < Self::FEWEST_TRIES => {
                    thread::sleep(backoff.pause());
                }
                outcome => return outcome,
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether it worked and the number of tries, when the first `failures` of them fail.
    fn run(failures: usize, may_pass: bool) -> (bool, usize) {
        let mut tries = 0;
        let attempt = || {
            tries += 1;
            if tries <= failures { Err(()) } else { Ok(()) }
        };
        (Backoff::retry(|()| may_pass, attempt).is_ok(), tries)
    }

    #[test]
    fn only_errors_that_may_pass_are_retried_and_not_for_ever() {
        assert_eq!(run(2, true), (true, 3));
        assert_eq!(run(9, true), (false, 4));
        assert_eq!(run(9, false), (false, 1));
    }

    #[test]
    fn pauses_grow_to_a_limit() {
        let mut backoff = Backoff::default();
        let pauses: Vec<_> = (0..100).map(|_| backoff.pause()).collect();
        assert!(pauses[0] < FIRST_PAUSE * 2);
        assert!(pauses[7..].iter().all(|&it| LONGEST_PAUSE / 2 <= it && it < LONGEST_PAUSE * 2));
    }
}
