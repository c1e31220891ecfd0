//! The loader's own source files under loom, which tries every order in which threads can meet.
//!
//! They are compiled here among stand-ins for all else, so that a run needs no build of infeed.
#![cfg(test)]
#![allow(dead_code)]

// The files name these crates.
extern crate self as crossbeam_deque;
extern crate self as infeed_formats;
extern crate self as infeed_runtime;
extern crate self as infeed_tensor;

#[path = "../../src/loader/budget.rs"]
mod budget;
#[path = "../../../tensor/src/buffer.rs"]
mod buffer;
#[path = "../../src/loader/queue.rs"]
mod queue;
#[path = "../../src/loader/recovery.rs"]
mod recovery;
#[path = "../../src/loader/ring.rs"]
mod ring;
#[path = "../../src/loader/scheduler.rs"]
mod scheduler;
#[path = "../../src/sample/scratch_pool.rs"]
mod scratch_pool;
#[path = "../../src/loader/slots.rs"]
mod slots;
#[path = "../../src/loader/task.rs"]
mod task;
#[path = "../../src/loader/window.rs"]
mod window;
/// Both crates have a module of this name.
mod pool {
    pub(crate) use crate::buffer_pool::Shared;
    include!(concat!(env!("OUT_DIR"), "/task_pool.rs"));
}
mod buffer_pool {
    include!(concat!(env!("OUT_DIR"), "/buffer_pool.rs"));
}
mod sync {
    include!(concat!(env!("OUT_DIR"), "/sync.rs"));
}

mod deque;
mod explore;
mod loader_models;
mod part_models;
mod stand_ins;

use buffer::Buffer;
use buffer_pool::BufferPool;
use deque::*;
use stand_ins::*;
