//! A progressive JPEG is the same picture as the sequential one with its coefficients.

use infeed_codec::{Decoder, Options, Request};
use infeed_tensor::{Rect, Size};

use crate::memory::check_estimate;
use crate::support::{Random, check_regions, decode, twins, whole, whole_with};
use crate::writer::{Bits, Codes, Content, Recipe, zigzag};

const CORNER: Request = Request::new(Rect { top: 0, left: 0, height: 1, width: 1 });

struct Scan {
    components: Vec<usize>,
    first: usize,
    last: usize,
    shift: usize,
    refines: bool,
}

/// Random bands, each with a random number of refinements, shuffled as far as their order allows.
fn script(components: usize, random: &mut Random) -> Vec<Scan> {
    let mut bands: Vec<_> = match random.below(3) {
        0 => (0..components).map(|component| (vec![component], 0, 0)).collect(),
        1 if components == 3 => vec![(vec![0, 2], 0, 0), (vec![1], 0, 0)],
        _ => vec![((0..components).collect(), 0, 0)],
    };
    for component in 0..components {
        let mut first = 1;
        while first < 64 {
            let last = 63.min(first + random.pick(&[0, 4, 30, 63, 63]));
            bands.push((vec![component], first, last));
            first = last + 1;
        }
    }
    let mut scans = vec![];
    for (components, first, last) in bands {
        let (highest, mut at) = (random.pick(&[0, 1, 2, 4]), 0);
        for shift in (0..=highest).rev() {
            at += random.below(scans.len() + 1 - at);
            let (components, refines) = (components.clone(), shift < highest);
            scans.insert(at, Scan { components, first, last, shift, refines });
            at += 1;
        }
    }
    scans
}

/// Writes the blocks of one scan, as annex G of the standard says.
struct ScanWriter<'a> {
    out: &'a mut Bits,
    codes: Codes,
    last_dc: [i16; 3],
    /// The blocks whose end is not yet written, and their correction bits.
    run: u64,
    corrections: Vec<u64>,
}

impl ScanWriter<'_> {
    fn end_run(&mut self) {
        if let Some(size) = self.run.checked_ilog2() {
            self.out.put(self.codes[(size as usize) << 4]);
            self.out.put((self.run - (1 << size), size as usize));
        }
        self.corrections.drain(..).for_each(|bit| self.out.put((bit, 1)));
        self.run = 0;
    }

    fn block(&mut self, scan: &Scan, component: usize, values: [i16; 64]) {
        if scan.first == 0 {
            let value = values[0] >> scan.shift;
            let change = value - std::mem::replace(&mut self.last_dc[component], value);
            return match scan.refines {
                true => self.out.put((value as u64 & 1, 1)),
                false => self.out.coefficient(&self.codes, 0, change),
            };
        }
        let band: Vec<_> =
            values[scan.first..=scan.last].iter().map(|v| v / (1 << scan.shift)).collect();
        let is_old = |value: i16| scan.refines && value.abs() > 1;
        let end = band.iter().rposition(|&v| v != 0 && !is_old(v)).map_or(0, |at| at + 1);
        let (mut zeros, mut corrections) = (0, vec![]);
        for (at, &value) in band.iter().enumerate() {
            if is_old(value) {
                corrections.push(value as u64 & 1);
            } else if value == 0 && (zeros < 15 || at >= end) {
                zeros += 1;
            } else {
                // A zero after fifteen others is the symbol for sixteen.
                self.end_run();
                self.out.coefficient(&self.codes, std::mem::take(&mut zeros), value);
                corrections.drain(..).for_each(|bit| self.out.put((bit, 1)));
            }
        }
        self.run += u64::from(end < band.len());
        self.corrections.extend(corrections);
    }
}

/// The recipe as a sequential and as a progressive file.
fn write(recipe: Recipe, random: &mut Random) -> (Vec<u8>, Vec<u8>) {
    let (written, order) = (recipe.write(), zigzag());
    let mut out = Bits::after(written.file[..written.scan - 8 - 2 * recipe.components].to_vec());
    out.file[written.frame + 1] = 0xC2;
    for scan in script(recipe.components, random) {
        let place = if scan.first == 0 { (0, 16) } else { (0x10, 256) };
        let codes = out.huffman_table(place.0, place.1, random);
        let interval = random.pick(&[recipe.restart_interval, 0]);
        out.segment(0xDD, &(interval as u16).to_be_bytes());
        let mut header = vec![scan.components.len() as u8];
        header.extend(scan.components.iter().flat_map(|&component| [component as u8 + 1, 0]));
        let higher = if scan.refines { scan.shift + 1 } else { 0 };
        header.extend([scan.first, scan.last, higher << 4 | scan.shift].map(|byte| byte as u8));
        out.segment(0xDA, &header);

        let (is_alone, one) = (scan.components.len() == 1, Size::new(1, 1));
        let unit = if scan.components == [0] { one } else { recipe.luma };
        let rows = recipe.size.height.div_ceil(8 * unit.height);
        let columns = recipe.size.width.div_ceil(8 * unit.width);
        let mut writer =
            ScanWriter { out: &mut out, codes, last_dc: [0; 3], run: 0, corrections: vec![] };
        for mcu in 0..rows * columns {
            if mcu > 0 && mcu.is_multiple_of(interval) {
                writer.end_run();
                writer.out.marker(0xD0 + ((mcu / interval - 1) % 8) as u8);
                writer.last_dc = [0; 3];
            }
            for &component in &scan.components {
                let Size { height, width } =
                    if is_alone { one } else { recipe.sampling(component) };
                for within in 0..height * width {
                    let row = &written.blocks[component][mcu / columns * height + within / width];
                    let block = row[mcu % columns * width + within % width];
                    writer.block(&scan, component, std::array::from_fn(|at| block[order[at]]));
                }
            }
        }
        writer.end_run();
    }
    out.marker(0xD9);
    (written.file, out.file)
}

#[test]
fn every_script_gives_the_sequential_picture_by_every_way_of_decoding() {
    let (mut random, mut decoders) = (Random(14), twins());
    let wide = [Content::Flat, Content::Tame].map(|content| Recipe {
        size: Size::new(150, 900),
        content,
        ..Recipe::PHOTO
    });
    for round in 0..150 {
        let recipe = if round < 10 { wide[round % 2] } else { Recipe::random(&mut random) };
        let (sequential, file) = write(recipe, &mut random);
        let all = whole(&file).unwrap();
        assert!(all.bytes == whole(&sequential).unwrap().bytes, "{recipe:?}");
        assert!(all.seek_points.unwrap().len() * 1000 <= file.len() * 55);
        (0..3).for_each(|_| check_regions(&mut decoders, &file, 1, &mut random));
        check_estimate(&file, Options::default());
    }
}

#[test]
fn every_truncation_is_an_error_even_outside_the_region() {
    let recipe = Recipe { size: Size::new(24, 20), restart_interval: 2, ..Recipe::PHOTO };
    let (file, mut decoder) = (write(recipe, &mut Random(15)).1, Decoder::new());
    for len in (3..file.len() - 3).rev().take(1500) {
        for ending in [&[][..], &[0xFF, 0xD9]] {
            let cut = [&file[..len], ending].concat();
            // An end marker after whole scans makes a coarser picture, which the library decodes.
            let outcome = decode(&mut decoder, &cut, &CORNER);
            assert!(
                outcome.map_or(true, |coarse| !ending.is_empty() && coarse.seek_points.is_none())
            );
        }
    }
}

#[test]
fn changed_bytes_give_one_outcome_by_every_way_of_decoding() {
    let (mut random, mut decoders, mut errors) = (Random(16), twins(), 0);
    for _ in 0..300 {
        let mut file = write(Recipe::random(&mut random), &mut random).1;
        let at = random.below(file.len());
        file[at] ^= 1 << random.below(8);
        if whole_with(&file, Options { max_pixels: 1 << 20, ..Options::default() }).is_ok() {
            check_regions(&mut decoders, &file, 1, &mut random);
        } else {
            assert!(decoders.iter_mut().all(|decoder| decode(decoder, &file, &CORNER).is_err()));
            errors += 1;
        }
    }
    assert!((30..270).contains(&errors), "{errors} errors leave one of the outcomes untested");
}

#[test]
fn corrupt_seek_points_never_fail_a_sound_file() {
    let (mut random, mut decoder) = (Random(17), Decoder::new());
    for _ in 0..30 {
        let file = write(Recipe::random(&mut random), &mut random).1;
        let all = whole(&file).unwrap();
        for _ in 0..20 {
            let mut points = all.seek_points.clone().unwrap();
            let at = random.below(points.len());
            points[at] = random.below(256) as u8;
            let request =
                Request { seek_points: Some(&points), ..Request::new(random.region(all.size)) };
            let part = decode(&mut decoder, &file, &request).unwrap();
            assert!(part.seek_points.is_none() || part.bytes == all.crop(request.region));
        }
    }
}

/// Caches outlive releases. A change here needs a new version number.
#[test]
fn version_2_of_seek_points_is_written_and_read() {
    const STORED: &[u8] = include_bytes!("../files/progressive.seek-v2");
    let file = include_bytes!("../files/progressive.jpg");
    let all = whole(file).unwrap();
    assert_eq!(all.seek_points.as_deref(), Some(STORED));
    let region = Rect { top: 20, left: 200, height: 12, width: 13 };
    let request = Request { seek_points: Some(STORED), ..Request::new(region) };
    let part = decode(&mut Decoder::new(), file, &request).unwrap();
    assert_eq!((part.bytes, part.seek_points), (all.crop(region), None));
}

#[test]
fn a_large_photo_takes_little_more_memory_than_its_region_and_is_never_reduced() {
    let recipe = Recipe { size: Size::new(1000, 1000), content: Content::Flat, ..Recipe::PHOTO };
    let (file, mut decoder) = (write(recipe, &mut Random(18)).1, Decoder::new());
    let image = decoder.open(&file, Options::default()).unwrap();
    assert_eq!(image.max_reduction(), 1);
    assert!(image.memory_needed(&CORNER) < recipe.size.area() / 3);
}
