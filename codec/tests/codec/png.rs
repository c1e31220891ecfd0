//! Our PNG decoder against the `image` crate's, on streams from another library's deflate.

use std::io::Write;

use flate2::Compression;
use flate2::write::ZlibEncoder;
use infeed_codec::{Decoder, Options, Request};
use infeed_tensor::{Rect, Size};

use crate::memory::check_estimate;
use crate::support::{Random, check_regions, decode, twins, whole, whole_with};

const CORNER: Request = Request::new(Rect { top: 0, left: 0, height: 1, width: 1 });

/// Filtered lines: noise of several strengths, and repeats at every distance.
fn lines(size: Size, channels: usize, random: &mut Random) -> Vec<u8> {
    let line_len = 1 + size.width * channels;
    let (mut bytes, spread) = (vec![0], random.pick(&[2, 12, 256]));
    while bytes.len() < size.height * line_len {
        let limit = random.pick(&[20, 40_000]);
        let distance = 1 + random.below(bytes.len().min(limit));
        for _ in 0..random.pick(&[0, 0, 4, 20, 300]) {
            bytes.push(bytes[bytes.len() - distance]);
        }
        for _ in 0..random.below(200) {
            let spread = if random.below(100) == 0 { 256 } else { 1 + random.below(spread) };
            bytes.push(random.below(spread) as u8);
        }
    }
    bytes.truncate(size.height * line_len);
    bytes.iter_mut().step_by(line_len).for_each(|filter| *filter = random.below(5) as u8);
    bytes
}

fn deflate(lines: &[u8], random: &mut Random) -> Vec<u8> {
    let mut encoder = ZlibEncoder::new(vec![], Compression::new(random.pick(&[0, 1, 3, 6, 9])));
    let (first, second) = lines.split_at(random.below(lines.len()));
    encoder.write_all(first).unwrap();
    encoder.flush().unwrap();
    encoder.write_all(second).unwrap();
    encoder.finish().unwrap()
}

fn file(size: Size, channels: usize, stream: &[u8], chunk_len: usize) -> Vec<u8> {
    let mut file = b"\x89PNG\r\n\x1A\n".to_vec();
    let mut chunk = |kind: &[u8], data: &[u8]| {
        let covered = [kind, data].concat();
        let [len, crc] = [data.len() as u32, crc32fast::hash(&covered)].map(u32::to_be_bytes);
        file.extend([&len, &covered[..], &crc].concat());
    };
    let [width, height] = [size.width as u32, size.height as u32].map(u32::to_be_bytes);
    chunk(b"IHDR", &[&width[..], &height, &[8, [0, 4, 2, 6][channels - 1], 0, 0, 0]].concat());
    chunk(b"tEXt", b"Title\0noise");
    stream.chunks(chunk_len).for_each(|data| chunk(b"IDAT", data));
    chunk(b"IEND", b"");
    file
}

#[test]
fn every_filter_and_kind_of_block_decodes_as_in_the_library() {
    let (mut random, mut decoders, mut seekable) = (Random(11), twins(), 0);
    for _ in 0..300 {
        let (channels, limit) = (1 + random.below(4), random.pick(&[5, 40, 300]));
        let size = Size::new(1 + random.below(limit), 1 + random.below(limit));
        let stream = deflate(&lines(size, channels, &mut random), &mut random);
        let file = file(size, channels, &stream, random.pick(&[7, 8192]));
        let options = Options { channels, ..Options::default() };
        let ours = whole_with(&file, options).unwrap();
        assert!(ours.bytes == image::load_from_memory(&file).unwrap().into_bytes());
        seekable += usize::from(ours.seek_points.is_some());
        check_regions(&mut decoders, &file, 1, &mut random);
        check_estimate(&file, options);
    }
    assert!((10..290).contains(&seekable), "{seekable} leave one of the ways untested");
}

#[test]
fn a_changed_stream_has_the_librarys_outcome_even_under_a_right_crc() {
    let (mut random, mut errors) = (Random(12), 0);
    for _ in 0..2000 {
        let size = Size::new(1 + random.below(20), 1 + random.below(20));
        let mut stream = deflate(&lines(size, 3, &mut random), &mut random);
        let at = random.below(stream.len());
        stream[at] ^= 1 << random.below(8);
        let file = file(size, 3, &stream, 8192);
        let ours = whole(&file).ok().map(|picture| picture.bytes);
        assert_eq!(ours.is_some(), decode(&mut Decoder::portable(), &file, &CORNER).is_ok());
        match image::load_from_memory(&file) {
            Ok(theirs) => assert!(ours == Some(theirs.into_bytes())),
            // The library also minds some flaws that come after the last row.
            Err(_) => errors += usize::from(ours.is_none()),
        }
    }
    assert!((200..1800).contains(&errors), "{errors} errors leave one of the outcomes untested");
}

#[test]
fn damage_below_the_region_is_an_error_with_or_without_seek_points() {
    let (size, random) = (Size::new(200, 200), &mut Random(13));
    let mut lines = lines(size, 3, random);
    let stream = deflate(&lines, random);
    let sound = file(size, 3, &stream, 100);
    let points = whole(&sound).unwrap().seek_points.unwrap();

    let mut flipped = sound.clone();
    flipped[sound.len() - 13] ^= 1;
    let short = deflate(&lines[..lines.len() - 1], random);
    lines[199 * 601] = 5;
    for (file, cause) in [
        (flipped, "fails its CRC"),
        (sound[..sound.len() - 20].to_vec(), "truncated"),
        (file(size, 3, &stream[..stream.len() - 50], 100), "truncated"),
        (file(size, 3, &short, 100), "ends before its last row"),
        (file(size, 3, &deflate(&lines, random), 100), "unknown filter"),
    ] {
        for seek_points in [None, Some(&points[..])] {
            let error = decode(&mut Decoder::new(), &file, &Request { seek_points, ..CORNER });
            assert!(error.unwrap_err().to_string().contains(cause), "{cause}");
        }
    }
}
