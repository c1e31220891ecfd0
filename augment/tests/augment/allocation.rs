//! A warm plan and scratch allocate nothing.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use infeed_augment::ops::*;
use infeed_augment::{Key, Plan, Scratch};
use infeed_tensor::Buffer;

use crate::colour::every_pixel_op;
use crate::image::{Image, open_chain, ops};

thread_local!(static ALLOCATIONS: Cell<usize> = const { Cell::new(0) });

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: every request goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's contract is the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the pointer came from `alloc` above.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[test]
fn a_second_round_of_samples_allocates_nothing() {
    let geometry = ops![RandomResizedCrop::new(24), RandomDihedral::new()];
    let chain = open_chain(&[&geometry[..], &every_pixel_op(), &ops![Standardize::new()]].concat());
    let (image, mut plan, mut scratch) =
        (Image::noise([50, 60, 3], 0), Plan::default(), Scratch::new());
    let mut out = Buffer::zeroed(chain.shape().iter().product::<usize>() * 4).unwrap();
    let [cold, warm] = [(); 2].map(|()| {
        let before = ALLOCATIONS.get();
        for seed in 0..20 {
            chain.plan(image.size, Key::new(seed), &mut plan).unwrap();
            plan.run(image.pixels().crop(plan.region()), &mut scratch, &mut out, &mut |_| {})
                .unwrap();
        }
        ALLOCATIONS.get() - before
    });
    assert!(cold > 0);
    assert_eq!(warm, 0);
}
