//! Tests of the codec through its public API. `python/tests/test_decoding.py` compares it with Pillow.

mod damage;
mod formats;
mod labels;
mod memory;
mod orientation;
mod png;
mod progressive;
mod regions;
mod seek_points;
mod shared_data;
mod steganalysis;
mod support;
mod tiff;
mod webp;
mod writer;
