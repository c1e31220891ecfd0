//! Label maps give their stored numbers. Pillow wrote these files, each of one row.

use infeed_codec::{Options, encode_png};
use infeed_tensor::{DType, Pixels, Size};

use crate::support::{Picture, whole, whole_with};

fn labels(file: &[u8]) -> Picture {
    whole_with(file, Options { labels: true, ..Options::default() }).unwrap()
}

#[test]
fn palettes_give_indices() {
    let files: [&[u8]; 3] = [
        include_bytes!("../files/palette.png"),
        include_bytes!("../files/palette.gif"),
        include_bytes!("../files/palette.bmp"),
    ];
    for file in files {
        assert_eq!(labels(file).bytes, [0, 3, 1, 2]);
        assert_eq!(whole(file).unwrap().bytes[3..6], [9, 10, 11]);
    }
}

#[test]
fn a_png_is_turned_like_its_photo() {
    let options = Options { labels: true, apply_exif_orientation: true, ..Options::default() };
    assert_eq!(
        whole_with(include_bytes!("../files/palette.png"), options).unwrap().bytes,
        [2, 1, 3, 0]
    );
}

#[test]
fn small_ranges_are_not_stretched() {
    assert_eq!(labels(include_bytes!("../files/bilevel.png")).bytes, [0, 1, 1, 0]);
    assert_eq!(labels(include_bytes!("../files/bilevel.tiff")).bytes, [0, 1, 1, 0]);
    assert_eq!(labels(b"P2 4 1 20 0 7 19 20 ").bytes, [0, 7, 19, 20]);
}

#[test]
fn depth_and_channels_stay_as_stored() {
    let bytes = bytemuck::cast_slice(&[1u16, 300, 65_535]);
    for (width, channels) in [(3, 1), (1, 3)] {
        let file = encode_png(Pixels::packed(bytes, DType::UInt16, Size::new(1, width), channels));
        let map = labels(&file.unwrap());
        assert_eq!((map.dtype, map.channels, &map.bytes[..]), (DType::UInt16, channels, bytes));
    }
}
