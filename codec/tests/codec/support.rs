//! Short ways to decode, and seeded random numbers.

use infeed_codec::{Decoder, Error, Options, Request};
use infeed_tensor::{DType, Pixels, Rect, Size};

/// SplitMix64.
pub struct Random(pub u64);

impl Random {
    pub fn below(&mut self, limit: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9E37_79B9_7F4A_7C15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94D0_49BB_1331_11EB);
        ((mixed ^ mixed >> 31) % limit as u64) as usize
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    pub fn region(&mut self, size: Size) -> Rect {
        let (height, width) = (1 + self.below(size.height), 1 + self.below(size.width));
        let (top, left) =
            (self.below(size.height - height + 1), self.below(size.width - width + 1));
        Rect { top, left, height, width }
    }
}

/// A copy of what a decode gave.
#[derive(Debug, PartialEq)]
pub struct Picture {
    pub bytes: Vec<u8>,
    pub size: Size,
    pub channels: usize,
    pub dtype: DType,
    pub seek_points: Option<Vec<u8>>,
}

impl Picture {
    pub fn of(decoded: infeed_codec::Decoded) -> Self {
        let pixels = decoded.pixels;
        let end = (pixels.size().height - 1) * pixels.stride() + pixels.row_len();
        assert!(pixels.bytes().len() >= end + 64, "there is slack after the last row");
        Self {
            bytes: pixels.to_vec(),
            size: pixels.size(),
            channels: pixels.channels(),
            dtype: pixels.dtype(),
            seek_points: decoded.new_seek_points.map(<[u8]>::to_vec),
        }
    }

    pub fn crop(&self, region: Rect) -> Vec<u8> {
        Pixels::packed(&self.bytes, self.dtype, self.size, self.channels).crop(region).to_vec()
    }
}

pub fn reduced(size: Size, reduction: usize) -> Size {
    Size::new(size.height.div_ceil(reduction), size.width.div_ceil(reduction))
}

pub fn decode(decoder: &mut Decoder, file: &[u8], request: &Request) -> Result<Picture, Error> {
    decoder.open(file, Options::default())?.decode(request).map(Picture::of)
}

pub fn whole_with(file: &[u8], options: Options) -> Result<Picture, Error> {
    let mut decoder = Decoder::new();
    let image = decoder.open(file, options)?;
    let request = Request::new(Rect::whole(image.size()));
    image.decode(&request).map(Picture::of)
}

pub fn whole(file: &[u8]) -> Result<Picture, Error> {
    whole_with(file, Options::default())
}

/// Checks that random regions are parts of the whole image, by every way of decoding them.
pub fn check_regions(
    decoders: &mut [Decoder; 2],
    file: &[u8],
    reduction: usize,
    random: &mut Random,
) {
    let size = reduced(decoders[0].open(file, Options::default()).unwrap().size(), reduction);
    let request = Request { region: Rect::whole(size), reduction, seek_points: None };
    let all = decode(&mut decoders[0], file, &request).unwrap();
    assert!(decode(&mut decoders[1], file, &request).unwrap() == all, "the twins differ");
    for decoder in decoders {
        for seek_points in [None, all.seek_points.as_deref()] {
            let region = random.region(size);
            let part = decode(decoder, file, &Request { region, reduction, seek_points }).unwrap();
            assert!(part.bytes == all.crop(region), "{region:?} of {size}, reduced by {reduction}");
            assert_eq!(part.seek_points, all.seek_points.clone().filter(|_| seek_points.is_none()));
        }
    }
}

pub fn twins() -> [Decoder; 2] {
    [Decoder::new(), Decoder::portable()]
}

/// Without its last bytes, a file gives an error or all of its picture.
pub fn check_cut_ends(file: &[u8]) {
    let expected = whole(file).unwrap().bytes;
    for missing in 1..=6 {
        let cut = whole(&file[..file.len() - missing]);
        assert!(cut.ok().is_none_or(|cut| cut.bytes == expected), "without {missing} bytes");
    }
}
