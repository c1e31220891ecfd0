//! The `infeed` program, run as users run it.

mod index;
