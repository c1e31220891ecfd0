//! Real files.

use std::fs;
use std::path::{Path, PathBuf};

use infeed_codec::{Format, Options};

use crate::memory::check_estimate;
use crate::support::{Random, check_cut_ends, check_regions, twins, whole};

fn files_under(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> =
        fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths
        .into_iter()
        .flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] })
        .collect()
}

fn images(folder: &str) -> impl Iterator<Item = Vec<u8>> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../shared/data").join(folder);
    let files = files_under(&folder).into_iter().map(|path| {
        // Shown only on failure, where the last line names the file.
        println!("{}", path.display());
        fs::read(path).unwrap()
    });
    files.filter(|file| Format::of(file).is_some())
}

#[test]
#[ignore = "needs ../shared/data"]
fn photos_are_the_same_by_every_way_of_decoding() {
    let (mut random, mut decoders) = (Random(9), twins());
    let photos = images("photos").chain(images("flowers"));
    assert_eq!(
        photos.map(|file| check_regions(&mut decoders, &file, 1, &mut random)).count(),
        1250
    );
}

#[test]
#[ignore = "needs ../shared/data"]
fn every_kind_of_image_crops_and_keeps_to_its_memory() {
    let (mut random, mut decoders) = (Random(10), twins());
    for file in images("images").filter(|file| whole(file).is_ok()) {
        check_regions(&mut decoders, &file, 1, &mut random);
        check_cut_ends(&file);
        check_estimate(&file, Options { apply_exif_orientation: true, ..Options::default() });
        check_estimate(&file, Options { labels: true, ..Options::default() });
    }
}

#[test]
#[ignore = "needs ../shared/data"]
fn no_kind_of_jpeg_gives_wrong_pixels_when_cut() {
    for file in images("images/jpegsuite") {
        let Ok(all) = whole(&file) else { continue };
        for len in (3..file.len()).rev().step_by(7).chain([file.len() - 4]) {
            assert!(
                whole(&file[..len]).ok().is_none_or(|cut| cut.bytes == all.bytes),
                "cut to {len}"
            );
        }
    }
}
