//! Damage is an error whatever the region, and harmless flaws are not.

use infeed_codec::{Decoder, Options, Request};
use infeed_tensor::{Rect, Size};

use crate::support::{Picture, Random, decode, twins, whole, whole_with};
use crate::writer::{Content, Recipe, Written};

const CORNER: Request = Request::new(Rect { top: 0, left: 0, height: 1, width: 1 });

#[test]
fn every_truncation_is_an_error_even_outside_the_region() {
    for restart_interval in [0, 2] {
        let file =
            Recipe { size: Size::new(40, 40), restart_interval, ..Recipe::PHOTO }.write().file;
        for decoder in &mut twins() {
            for len in 3..file.len() - 3 {
                for ending in [&[][..], &[0xFF, 0xD9]] {
                    let cut = [&file[..len], ending].concat();
                    let error = decode(decoder, &cut, &CORNER).expect_err("it is truncated");
                    assert!(error.to_string().contains("JPEG") && !error.is_limit(), "{error}");
                }
            }
        }
        let error = whole(&file[..file.len() - 100]).unwrap_err().to_string();
        assert!(error.starts_with("the JPEG image is damaged: it is truncated"), "{error}");
    }
}

#[test]
fn flaws_that_libjpeg_passes_over_change_nothing() {
    let written = Recipe { restart_interval: 5, ..Recipe::PHOTO }.write();
    let (file, end) = (&written.file, written.file.len() - 2);
    let restart = find(file, written.scan, [0xFF, 0xD1]);
    let stuffed = find(file, written.scan, [0xFF, 0]);
    let insert = |at: usize, bytes: &[u8]| [&file[..at], bytes, &file[at..]].concat();
    let flawed = [
        file[..end].to_vec(),
        file[..end + 1].to_vec(),
        insert(end, b"junk"),
        insert(end, &[0xFF, 0xD5]),
        insert(end + 2, file),
        insert(find(file, 2, [0xFF, 0xC4]), b"\0junk\xFF\0\xFF\xFF"),
        insert(restart, b"junk\xFF\xFF"),
        insert(stuffed, &[0xFF]),
    ];
    for (index, flawed) in flawed.iter().enumerate() {
        assert!(whole(flawed).unwrap().bytes == whole(file).unwrap().bytes, "flaw {index}");
    }
}

#[test]
fn a_lost_restart_interval_is_an_error() {
    let written = Recipe { restart_interval: 5, ..Recipe::PHOTO }.write();
    let [from, to] = [0xD1, 0xD2].map(|marker| find(&written.file, written.scan, [0xFF, marker]));
    let error = whole(&[&written.file[..from], &written.file[to..]].concat()).unwrap_err();
    assert!(error.to_string().contains("restart marker"), "{error}");
}

#[test]
fn changed_bytes_give_one_outcome_by_every_way_of_decoding() {
    let (mut random, mut decoders, mut errors) = (Random(4), twins(), 0);
    for _ in 0..1000 {
        let mut file = Recipe::random(&mut random).write().file;
        let at = random.below(file.len());
        file[at] ^= 1 << random.below(8);
        let all = whole_with(&file, Options { max_pixels: 1 << 20, ..Options::default() });
        let Ok(all) = all.inspect_err(|_| errors += 1) else {
            assert!(decoders.iter_mut().all(|decoder| decode(decoder, &file, &CORNER).is_err()));
            continue;
        };
        let seek_points = all.seek_points.as_deref();
        let request = Request { seek_points, ..Request::new(random.region(all.size)) };
        for decoder in &mut decoders {
            assert!(decode(decoder, &file, &request).unwrap().bytes == all.crop(request.region));
        }
    }
    assert!((100..900).contains(&errors), "{errors} errors leave one of the outcomes untested");
}

/// A scan of this length is first walked in lockstep, from guessed starts.
#[test]
fn a_long_scan_gives_its_coefficients_and_damage_anywhere_in_it_is_found() {
    let (mut random, mut decoder) = (Random(22), Decoder::new());
    for _ in 0..30 {
        let size = Size::new(200 + random.below(100), 300);
        let recipe = Recipe { size, restart_interval: 0, ..Recipe::random(&mut random) };
        let written = recipe.write();
        let image = decoder.open(&written.file, Options::default()).unwrap();
        let luma = image.coefficients(None).unwrap().components().next().unwrap().values;
        for (row, blocks) in luma.rows().step_by(8).zip(&written.blocks[0]) {
            let found = bytemuck::cast_slice::<u8, i16>(row).iter().step_by(8);
            assert!(found.zip(blocks).all(|(&dc, block)| dc == block[0]), "{recipe:?}");
        }

        // So many ones are a value of at most 15 bits, and then no code.
        let at = written.scan + random.below((written.file.len() - written.scan) * 9 / 10);
        let file = [&written.file[..at], &[0xFF, 0].repeat(7), &written.file[at..]].concat();
        for request in [CORNER, Request::new(Rect::whole(size))] {
            let error = decode(&mut decoder, &file, &request).unwrap_err().to_string();
            assert!(error.contains("unknown Huffman code"), "{error}");
        }
    }
}

/// A first pass over most of such an image decodes it outright, and one over a corner walks it.
#[test]
fn both_kinds_of_first_pass_give_one_outcome() {
    let (mut random, mut decoders, mut errors) = (Random(25), twins(), 0);
    for round in 0..300 {
        let size = Size::new(100 + random.below(150), 100 + random.below(150));
        let (content, seed) = (random.pick(&[Content::Flat, Content::Tame, Content::Wild]), round);
        let Written { mut file, scan, .. } =
            Recipe { size, content, seed, ..Recipe::PHOTO }.write();
        let at = scan + random.below(file.len() - scan - 2);
        match round % 4 {
            0 => file[at] ^= 1 << random.below(8),
            1 => file.truncate(at.max(file.len() - 3 - random.below(40))),
            2 => drop(file.splice(at..at, (0..random.below(3000)).map(|it| (it * 37 % 255) as u8))),
            _ => {}
        }
        let [top, left, bottom, right] = [(); 4].map(|()| random.below(20));
        let (height, width) = (size.height - top - bottom, size.width - left - right);
        let most = Request::new(Rect { top, left, height, width });
        let decoder = &mut decoders[round as usize / 4 % 2];
        match (decode(decoder, &file, &most), decode(decoder, &file, &CORNER)) {
            (Ok(first), Ok(Picture { seek_points, .. })) => {
                assert_eq!(first.seek_points, seek_points);
                let later = Request { seek_points: seek_points.as_deref(), ..most };
                assert!(decode(decoder, &file, &later).unwrap().bytes == first.bytes);
            }
            (outright, walked) => {
                assert_eq!(outright.err(), walked.err());
                errors += 1;
            }
        }
    }
    assert!((50..200).contains(&errors), "{errors} errors leave one of the outcomes untested");
}

#[test]
fn rare_kinds_are_refused_by_name() {
    let file = Recipe::PHOTO.write().file;
    let frame = find(&file, 0, [0xFF, 0xC1]);
    for (offset, byte, name) in
        [(1, 0xC5, "hierarchical"), (1, 0xF7, "JPEG-LS"), (4, 12, "12-bit"), (6, 0, "DNL")]
    {
        let mut file = file.clone();
        file[frame + offset] = byte;
        let error = whole(&file).unwrap_err().to_string();
        assert!(error.contains("not supported") && error.contains(name), "{error}");
    }
}

fn find(file: &[u8], from: usize, bytes: [u8; 2]) -> usize {
    from + file[from..].windows(2).position(|pair| pair == bytes).unwrap()
}
