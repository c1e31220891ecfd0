//! TIFFs that tifffile and Pillow wrote, against what they read. See `files/tiff/make.py`.

use infeed_codec::{Decoder, Options};
use infeed_tensor::DType;

use crate::memory::check_estimate;
use crate::support::{Random, check_regions, twins, whole, whole_with};

fn read(name: &str) -> Vec<u8> {
    std::fs::read(format!("{}/tests/files/tiff/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

fn tiff(name: &str) -> Vec<u8> {
    read(&format!("{name}.tif"))
}

fn image(channels: usize) -> Options {
    Options { channels, keep_depth: true, ..Options::default() }
}

fn mask() -> Options {
    Options { labels: true, ..Options::default() }
}

fn refusal(name: &str, options: Options) -> String {
    let error = whole_with(&tiff(name), options).unwrap_err().to_string();
    assert!(!error.contains("damaged"), "{error}");
    error
}

fn exact_kinds() -> [(&'static str, Options, DType); 13] {
    [
        ("planar-tiles", image(3), DType::UInt8),
        ("lzw-tiles", image(1), DType::UInt8),
        ("six-bands", image(6), DType::UInt16),
        ("infrared", image(4), DType::UInt8),
        ("int16", image(1), DType::Float32),
        ("int32", mask(), DType::Int32),
        ("float16", image(1), DType::Float32),
        ("float32", image(1), DType::Float32),
        ("float64-classes", mask(), DType::Int32),
        ("palette", image(3), DType::UInt8),
        ("four-bits", image(3), DType::UInt8),
        ("fax", image(3), DType::UInt8),
        ("cmyk", image(3), DType::UInt8),
    ]
}

#[test]
fn lossless_kinds_give_their_values() {
    for (name, options, dtype) in exact_kinds() {
        let picture = whole_with(&tiff(name), options).unwrap();
        assert!(picture.dtype == dtype && picture.bytes == read(&format!("{name}.raw")), "{name}");
        check_estimate(&tiff(name), options);
    }
    assert_eq!(whole_with(&tiff("palette"), mask()).unwrap().bytes, read("palette-indices.raw"));
}

#[test]
fn ycbcr_is_within_a_level_of_pillow() {
    for name in ["jpeg-tiles", "jpeg-strips", "ycbcr"] {
        let (ours, expected) = (whole(&tiff(name)).unwrap().bytes, read(&format!("{name}.raw")));
        let off: usize = ours.iter().zip(&expected).map(|(a, b)| usize::from(a.abs_diff(*b))).sum();
        assert!(ours.len() == expected.len() && off <= ours.len(), "{name} is off by {off}");
        check_estimate(&tiff(name), Options::default());
        check_regions(&mut twins(), &tiff(name), 1, &mut Random(1));
    }
}

#[test]
fn a_band_beside_rgb_is_left_out_unless_asked_for() {
    let all = read("infrared.raw");
    let rgb: Vec<u8> = all.chunks(4).flat_map(|pixel| &pixel[..3]).copied().collect();
    assert_eq!(whole(&tiff("infrared")).unwrap().bytes, rgb);
}

#[test]
fn many_bands_are_scaled_one_by_one() {
    let scaled = |&bytes| (f64::from(u16::from_le_bytes(bytes)) / 257.0).round() as u8;
    let expected: Vec<u8> = read("six-bands.raw").as_chunks().0.iter().map(scaled).collect();
    let options = Options { keep_depth: false, ..image(6) };
    assert_eq!(whole_with(&tiff("six-bands"), options).unwrap().bytes, expected);
}

#[test]
fn numbers_are_never_clipped_or_dropped_quietly() {
    for name in ["int16", "int32", "float32"] {
        assert!(refusal(name, Options::default()).contains(r#"dtype="float32""#));
    }
    assert!(refusal("float32", mask()).contains("a class is a whole number"));
    assert!(refusal("six-bands", image(3)).contains("set channels=6"));
    assert!(refusal("six-bands", image(7)).contains("set channels=6"));
    // These lie from 0 to 1, and the second is 2/128.
    assert_eq!(whole(&tiff("float16")).unwrap().bytes[..6], [0, 0, 0, 4, 4, 4]);
}

#[test]
fn rare_kinds_are_refused_by_name() {
    for (name, cause) in
        [("zstd", "Zstandard"), ("lab", "Lab"), ("twelve-bits", "12-bit"), ("complex", "complex")]
    {
        let error = refusal(name, Options::default());
        assert!(error.contains("not supported") && error.contains(cause), "{error}");
    }
}

#[test]
fn bands_and_tiles_count_against_the_limit() {
    let open = |file: &[u8], max_pixels| {
        Decoder::new().open(file, Options { max_pixels, ..image(6) }).map(drop)
    };
    assert!(open(&tiff("six-bands"), 2 * 19 * 18).is_ok());
    assert!(open(&tiff("six-bands"), 2 * 19 * 18 - 1).unwrap_err().is_limit());

    let mut file = tiff("planar-tiles");
    let tile_width = [0x42, 1, 4, 0, 1, 0, 0, 0, 16];
    let at = file.windows(9).position(|entry| entry == tile_width).unwrap();
    file[at + 11] = 0x7F;
    assert!(open(&file, 1 << 28).unwrap_err().is_limit());
}

#[test]
fn changed_or_cut_files_never_panic() {
    let mut random = Random(18);
    let jpegs = ["jpeg-tiles", "jpeg-strips"].map(|name| (name, image(3), DType::UInt8));
    for (name, options, _) in exact_kinds().into_iter().chain(jpegs) {
        let (sound, options) = (tiff(name), Options { max_pixels: 1 << 12, ..options });
        assert!(whole_with(&sound[..sound.len() / 2], options).is_err(), "{name}");
        for _ in 0..300 {
            let mut file = sound.clone();
            // The tags are at one end or the other.
            let from_end = random.below(file.len().min(300));
            let at = random.pick(&[from_end, file.len() - 1 - from_end]);
            file[at] = [0, 1, 2, 3, 255, file[at] ^ 1 << random.below(8)][random.below(6)];
            drop(whole_with(&file, options));
        }
    }
}
