//! Run lengths and polygons as ranges of pixels.

use std::ops::Range;

use infeed_tensor::Size;
use serde::Deserialize;

use super::numbers_in;

/// COCO's tools trace a polygon's edges on a grid that is this much finer than the pixels.
const FINE: f64 = 5.0;

type Runs = Vec<Range<usize>>;

/// From `start length start length ...`, with starts from 1. An empty mask may be written as `-1`.
pub fn listed_runs(text: &str, size: Size) -> Result<Runs, String> {
    let numbers =
        numbers_in(text).filter(|all| all.iter().all(|it| it.fract() == 0.0 || it.is_nan()));
    let numbers = numbers.ok_or("its run lengths are not whole numbers")?;
    let (pairs, rest) = numbers.as_chunks();
    if !rest.is_empty() && (!pairs.is_empty() || rest[0] > 0.0) {
        return Err("its run lengths are not pairs of a start and a length".into());
    }
    let run = |&[start, len]: &[f64; 2]| match start >= 1.0
        && len >= 0.0
        && start - 1.0 + len <= size.area() as f64
    {
        true => Ok(start as usize - 1..(start - 1.0 + len) as usize),
        false => Err(format!(
            "the run {start} {len} lies outside the image, which is {size}; starts count from 1"
        )),
    };
    pairs.iter().map(run).collect()
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Shape {
    Polygons(Vec<Vec<f64>>),
    Polygon(Vec<f64>),
    Encoded { size: [usize; 2], counts: Counts },
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Counts {
    Plain(Vec<i64>),
    Packed(String),
}

/// The runs, down the columns, of a COCO `segmentation`. Polygons are in the pixels of the `stated`
/// size, or else in fractions.
pub fn coco_runs(json: &str, size: Size, stated: Option<Size>) -> Result<Runs, String> {
    let shape = serde_json::from_str(json)
        .map_err(|_| "a segmentation is neither polygons nor run lengths")?;
    let unit = stated.unwrap_or(Size::new(1, 1));
    let scale = [size.width as f64 / unit.width as f64, size.height as f64 / unit.height as f64];
    let filled = |polygons: &[Vec<f64>]| {
        let runs = polygons.iter().map(|polygon| polygon_runs(polygon, scale, size));
        Ok(runs.collect::<Result<Vec<_>, String>>()?.concat())
    };
    match shape {
        Shape::Polygons(polygons) => filled(&polygons),
        Shape::Polygon(polygon) => filled(&[polygon]),
        Shape::Encoded { size: [height, width], .. } if Size::new(height, width) != size => {
            Err(format!("the image is {size}, but a segmentation is {}", Size::new(height, width)))
        }
        Shape::Encoded { counts, .. } => {
            let counts = match counts {
                Counts::Plain(counts) => Some(counts),
                Counts::Packed(text) => unpack(&text),
            };
            let mut end = 0_usize;
            let ends = counts.and_then(|counts| {
                let advance = |count| {
                    end = end
                        .checked_add(usize::try_from(count).ok()?)
                        .filter(|&it| it <= size.area())?;
                    Some(end)
                };
                counts.into_iter().map(advance).collect::<Option<Vec<_>>>()
            });
            Ok(between(&ends.ok_or("a segmentation's run lengths do not fit its size")?))
        }
    }
}

/// The stretches from the first change to the second, from the third to the fourth, and so on.
fn between(changes: &[usize]) -> Runs {
    changes.as_chunks().0.iter().map(|&[start, end]| start..end).collect()
}

/// Each count is signed groups of five bits, low ones first, in characters from `0` on. From the
/// fourth on, it is the difference from the one before the last.
fn unpack(text: &str) -> Option<Vec<i64>> {
    let (mut counts, mut value, mut bits) = (Vec::<i64>::new(), 0_i64, 0);
    for byte in text.bytes() {
        let group = byte.checked_sub(b'0').filter(|_| bits < 55)?;
        value |= i64::from(group & 31) << bits;
        bits += 5;
        if group & 32 == 0 {
            let signed = value << (64 - bits) >> (64 - bits);
            let base = if counts.len() > 2 { counts[counts.len() - 2] } else { 0 };
            counts.push(base.checked_add(signed)?);
            (value, bits) = (0, 0);
        }
    }
    (bits == 0).then_some(counts)
}

/// The pixels that pycocotools fills: a column changes wherever an edge crosses its centre.
fn polygon_runs(numbers: &[f64], scale: [f64; 2], size: Size) -> Result<Runs, String> {
    let (height, width) = (size.height as i64, size.width as i64);
    let far = 10.0 * FINE * height.max(width) as f64 + 1e4;
    let fine =
        |&[x, y]: &[f64; 2]| [x * scale[0], y * scale[1]].map(|it| (it * FINE + 0.5).trunc());
    let points: Vec<_> = numbers.as_chunks().0.iter().map(fine).collect();
    if !numbers.len().is_multiple_of(2) || points.as_flattened().iter().any(|it| it.abs() > far) {
        return Err("a polygon has an odd count of numbers, or lies far outside the image".into());
    }
    let mut changes = Vec::new();
    for (&from, &to) in points.iter().zip(points.iter().cycle().skip(1)) {
        let major = usize::from((to[0] - from[0]).abs() < (to[1] - from[1]).abs());
        let (from, to) = if from[major] <= to[major] { (from, to) } else { (to, from) };
        let steps = to[major] - from[major];
        let slope = (to[1 - major] - from[1 - major]) / steps;
        let at = |step: i64| {
            let mut point = [(from[major] + step as f64) as i64; 2];
            point[1 - major] = (from[1 - major] + slope * step as f64 + 0.5) as i64;
            point
        };
        for (a, b) in
            (0..steps as i64).map(|step| (at(step), at(step + 1))).filter(|(a, b)| a[0] != b[0])
        {
            let [left, top] = [0, 1].map(|axis| a[axis].min(b[axis]) - FINE as i64 / 2);
            if left % FINE as i64 == 0 && (0..width).contains(&(left / FINE as i64)) {
                let row = (top as f64 / FINE).clamp(0.0, height as f64).ceil() as i64;
                changes.push((left / FINE as i64 * height + row) as usize);
            }
        }
    }
    changes.sort_unstable();
    Ok(between(&changes))
}
