//! The `infeed` program, run as users run it.

mod convert;
mod damage;
mod index;
mod inspect;
mod preview;
mod stored;
mod support;
mod tables;
