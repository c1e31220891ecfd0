//! What decoding allocates, against what it says it needs.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use infeed_codec::{Decoder, Format, Options, Request};
use infeed_tensor::{Rect, Size};

use crate::support::{Random, reduced};
use crate::writer::Recipe;

thread_local! {
    /// This thread's bytes on the heap: now, and at most.
    static HEAP: Cell<(isize, isize)> = const { Cell::new((0, 0)) };
}

struct Counting;

fn count(change: isize) {
    let (now, most) = HEAP.get();
    HEAP.set((now + change, most.max(now + change)));
}

// SAFETY: every call goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count(layout.size() as isize);
        // SAFETY: the caller's contract is the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        count(-(layout.size() as isize));
        // SAFETY: as above.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn peak_heap(work: impl FnOnce()) -> usize {
    HEAP.set((0, 0));
    work();
    HEAP.get().1 as usize
}

/// Checks that a whole image's scratch and temporaries fit its estimate, and that a decoder that
/// has seen it allocates nothing if it is one of ours.
pub fn check_estimate(file: &[u8], options: Options) {
    let mut decoder = Decoder::new();
    let image = decoder.open(file, options).unwrap();
    let request = Request::new(Rect::whole(image.size()));
    // A library decodes the alpha of a WebP.
    let is_ours = image.uses_seek_points()
        && !(image.format() == Format::WebP && image.stored_channels() == 4);
    let needed = image.memory_needed(&request);
    image.decode(&request).unwrap();
    let temporary = peak_heap(|| drop(decoder.open(file, options).unwrap().decode(&request)));
    assert!(
        decoder.held_bytes() + temporary <= needed,
        "{} + {temporary} > {needed}",
        decoder.held_bytes()
    );
    assert!(!is_ours || temporary == 0);
}

#[test]
fn our_decoder_holds_what_it_estimates_and_little_less() {
    let mut random = Random(8);
    for _ in 0..200 {
        let recipe = Recipe::random(&mut random);
        let (file, output) = (recipe.write().file, random.below(3));
        check_estimate(&file, Options { channels: 1 + random.below(4), ..Options::default() });

        let reduction = if output == 0 { random.pick(&[1, 2, 4, 8]) } else { 1 };
        let request =
            Request { reduction, ..Request::new(random.region(reduced(recipe.size, reduction))) };
        let mut decoder = Decoder::new();
        let image = decoder.open(&file, Options::default()).unwrap();
        let (needed, outcome) = match output {
            0 => (image.memory_needed(&request), image.decode(&request).map(drop)),
            1 => (image.memory_needed_for_ycbcr(&request), image.decode_ycbcr(&request).map(drop)),
            _ => (image.memory_needed_for_coefficients(), image.coefficients(None).map(drop)),
        };
        outcome.unwrap();
        assert!((needed * 9 / 10..=needed).contains(&decoder.held_bytes()));
    }
}

#[test]
fn too_many_pixels_are_refused_from_the_header() {
    let file = Recipe { size: Size::new(10, 11), ..Recipe::PHOTO }.write().file;
    let mut decoder = Decoder::new();
    assert!(decoder.open(&file, Options { max_pixels: 110, ..Options::default() }).is_ok());
    let error =
        decoder.open(&file, Options { max_pixels: 109, ..Options::default() }).err().unwrap();
    assert!(error.is_limit() && error.to_string().contains("max_image_pixels (109)"));
    assert_eq!(decoder.held_bytes(), 0);
}
