//! The loader's own source files under loom, which tries every order in which threads can meet.
//!
//! They are compiled here among stand-ins for all else, so that a run needs no build of infeed.
#![cfg(test)]
#![allow(dead_code)]

// The files name these crates.
extern crate self as crossbeam_deque;
extern crate self as infeed_augment;
extern crate self as infeed_codec;
extern crate self as infeed_tensor;

#[path = "../../src/loader/budget.rs"]
mod budget;
#[path = "../../../tensor/src/buffer.rs"]
mod buffer;
#[path = "../../src/loader/ring.rs"]
mod ring;
#[path = "../../src/loader/slots.rs"]
mod slots;
#[path = "../../src/loader/pool.rs"]
mod tasks;
#[path = "../../src/sample/tools.rs"]
mod tools;
mod pool {
    include!(concat!(env!("OUT_DIR"), "/pool.rs"));
}
mod sync {
    include!(concat!(env!("OUT_DIR"), "/sync.rs"));
}

mod deque;
mod models;
mod stand_ins;

use buffer::Buffer;
use deque::*;
use stand_ins::*;
