//! The stored form of seek points, and what wrong ones do.

use infeed_codec::{Decoder, Request};
use infeed_tensor::{Rect, Size};

use crate::support::{Random, decode, twins, whole};
use crate::writer::Recipe;

#[test]
fn they_stay_within_their_share_of_the_file() {
    let mut random = Random(2);
    for _ in 0..200 {
        let file = Recipe::random(&mut random).write().file;
        let points = whole(&file).unwrap().seek_points.unwrap();
        assert!(points.len() * 1000 <= file.len() * 55, "{} for {}", points.len(), file.len());
    }
}

/// Caches outlive releases. A change here needs a new version number.
#[test]
fn version_1_is_written_and_read() {
    const STORED: &[u8] = &[
        1, 13, 2, 5, 6, 1, 0, 140, 8, 0, 0, 80, 38, 160, 109, 166, 3, 160, 208, 0, 0, 23, 68, 1,
        162, 19, 0, 0,
    ];
    let file = Recipe { size: Size::new(32, 48), ..Recipe::PHOTO }.write().file;
    let all = whole(&file).unwrap();
    assert_eq!(all.seek_points.as_deref(), Some(STORED));
    let region = Rect { top: 20, left: 35, height: 12, width: 13 };
    let request = Request { seek_points: Some(STORED), ..Request::new(region) };
    let part = decode(&mut Decoder::new(), &file, &request).unwrap();
    assert_eq!((part.bytes, part.seek_points), (all.crop(region), None));
}

#[test]
fn implausible_ones_are_replaced() {
    let file = Recipe::PHOTO.write().file;
    let all = whole(&file).unwrap();
    let points = all.seek_points.as_deref().unwrap();
    let another_files =
        whole(&Recipe { seed: 2, ..Recipe::PHOTO }.write().file).unwrap().seek_points;
    let wrong = [
        vec![],
        points[..points.len() - 1].to_vec(),
        [points, &[0]].concat(),
        [&[2], &points[1..]].concat(),
        [&points[..11], &vec![0xFF; points.len() - 11]].concat(),
        another_files.unwrap(),
    ];
    for points in wrong {
        let request = Request { seek_points: Some(&points), ..Request::new(Rect::whole(all.size)) };
        assert!(decode(&mut Decoder::new(), &file, &request).unwrap() == all);
    }
}

#[test]
fn corrupt_ones_never_fail_a_sound_file() {
    let (mut random, mut decoders) = (Random(3), twins());
    for _ in 0..300 {
        let file = Recipe::random(&mut random).write().file;
        let all = whole(&file).unwrap();
        let mut points = all.seek_points.unwrap();
        for _ in 0..3 {
            let at = random.below(points.len());
            points[at] = random.below(256) as u8;
        }
        let request =
            Request { seek_points: Some(&points), ..Request::new(random.region(all.size)) };
        for decoder in &mut decoders {
            assert_eq!(decode(decoder, &file, &request).unwrap().size, request.region.size());
        }
    }
}
