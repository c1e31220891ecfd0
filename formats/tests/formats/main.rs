//! The crate as the engine uses it, on files that the tests write and on real ones.

mod arrayrecord;
mod cache;
mod compressed;
mod damage;
mod example;
mod in_place;
mod in_use;
mod indexes;
mod reading;
mod real_files;
mod remote;
mod resolve;
mod seek;
mod sequence;
mod sources;
mod support;
mod tensor;
mod tfds;
