//! YOLO labels: a text file for each image, with a line for each object.

use std::path::Path;

use infeed_formats::names::{ID, PATH, extension, file_name, split_image_extension};
use infeed_runtime::{count, map_in_parallel};
use infeed_storage::Result;

use super::Reading;
use super::files::Item;
use super::objects::{self, Object};
use super::partners::{self, Partners};
use super::pattern::Pattern;
use super::yolo_description::{CLASS_LISTS, Description, describe};
use crate::Frame;
use crate::annotations::LARGEST_FRACTION;
use crate::blob::Blob;
use crate::catalog::Catalog;
use crate::error::{bad_data, check_cancelled, misuse};
use crate::table::decode_text;

/// Finds each image's file of labels among those of the folder.
pub fn pair(
    folder: &Path,
    mut files: Vec<Blob>,
    items: &[Item],
    pattern: Option<&Pattern>,
    catalog: &mut Catalog,
) -> Result<Partners> {
    files.retain(|blob| {
        extension(&blob.name) == "txt" && !CLASS_LISTS.contains(&file_name(&blob.name))
    });
    if files.is_empty() {
        let cause = "the folder has no .txt files of YOLO labels; name their folder, or a table";
        return Err(misuse(format_args!("{}: {cause}", folder.display())));
    }
    // These are often edited in place, which their folder's time does not show.
    files.iter().for_each(|file| catalog.depends_on(&catalog.blobs.path_of(file)));
    Ok(partners::find(items, files, pattern, catalog))
}

pub fn read(
    folder: &Path,
    files: Partners,
    items: Vec<Item>,
    reading: &Reading,
    catalog: &mut Catalog,
) -> Result<()> {
    let description = describe(folder, reading, catalog)?;
    let partners: Vec<_> = items.iter().map(|item| files.get(&item.first_file().name)).collect();
    let blobs = &catalog.blobs;
    let parsed = map_in_parallel(&partners, reading.threads, |file| {
        check_cancelled()?;
        let Some(file) = file else { return Ok(Vec::new()) };
        let place = blobs.describe(file);
        let (text, _) =
            decode_text(&blobs.read(file)?, None).map_err(|cause| bad_data(&place, cause))?;
        let lines = (1..)
            .zip(text.lines())
            .filter(|(_, line)| !line.trim().is_empty() && !line.starts_with('#'));
        let parse = |(number, line)| {
            object(line, &description).map_err(|cause| format!("{place}, line {number}: {cause}"))
        };
        Ok(lines.map(parse).collect())
    })?;
    let mut keep = |object: Result<Object, String>| {
        object.map_err(|problem| catalog.problems.push(problem)).ok()
    };
    let rows: Vec<Vec<_>> =
        parsed.into_iter().map(|all| all.into_iter().filter_map(&mut keep).collect()).collect();

    let (source, mut columns) = (folder.display().to_string(), Default::default());
    if let without @ 1.. = partners.iter().filter(|it| it.is_none()).count() {
        catalog.notes.push(format!(
            "{source}: there is no file for {}, which therefore show no objects",
            count(without, "image")
        ));
    }
    objects::add(&source, &rows, &mut columns, reading.layout, catalog)?;
    catalog.columns = columns;
    for (row, item) in items.into_iter().enumerate() {
        catalog.column_mut(ID).push_text(row, split_image_extension(item.name()).0);
        catalog.column_mut(PATH).push_text(row, item.name());
        item.add_to(catalog, row, &reading.layout.stack);
    }
    // YOLO's tools open images with OpenCV, which turns them.
    (catalog.name, catalog.frame) = (Some(PATH.into()), Some(Frame::Upright));
    catalog.manifest.classes = description.classes;
    Ok(())
}

/// A class and a box, with keypoints if the dataset has them, or else a class and a polygon.
fn object(line: &str, description: &Description) -> Result<Object, String> {
    let number = |word: &str| {
        word.parse()
            .ok()
            .filter(|it: &f64| it.is_finite())
            .ok_or_else(|| format!("{word:?} is no number"))
    };
    let numbers: Vec<_> = line.split_whitespace().map(number).collect::<Result<_, _>>()?;
    let (&class, numbers) = numbers.split_first().ok_or("the line is empty")?;
    let known = Some(description.classes.len()).filter(|&len| len > 0).unwrap_or(1 << 31);
    if class.fract() != 0.0 || !(0.0..known as f64).contains(&class) {
        return Err(format!("{class} is not the number of a class"));
    }
    let (points, each) = description.keypoints.unwrap_or((0, 2));
    let mut object = Object { label: class as usize, ..Object::default() };
    match *numbers {
        [x, y, width, height, ref rest @ ..] if rest.len() == points * each => {
            object.corners = [x - width / 2.0, y - height / 2.0, x + width / 2.0, y + height / 2.0];
            let visibility = |point: &[f64]| {
                point.get(2).copied().unwrap_or(if point[0] < 0.0 { 0.0 } else { 2.0 })
            };
            object.keypoints =
                rest.chunks(each).flat_map(|it| [it[0], it[1], visibility(it)]).collect();
        }
        _ if points == 0 && numbers.len() >= 6 && numbers.len().is_multiple_of(2) => {
            let along = |axis| numbers.iter().copied().skip(axis).step_by(2);
            let least = [0, 1].map(|axis| along(axis).fold(f64::MAX, f64::min));
            let most = [0, 1].map(|axis| along(axis).fold(f64::MIN, f64::max));
            object.corners = [least[0], least[1], most[0], most[1]];
            object.segmentation = serde_json::to_string(&[numbers]).ok();
        }
        _ => {
            return Err(format!(
                "{} after the class make no box or polygon; keypoints need kpt_shape in the dataset's YAML file",
                count(numbers.len(), "number")
            ));
        }
    }
    let [left, top, right, bottom] = object.corners;
    if left > right || top > bottom {
        return Err("the box has a negative width or height".into());
    }
    if object.corners.iter().any(|corner| corner.abs() > LARGEST_FRACTION) {
        return Err("the numbers must be fractions of the image, from 0 to 1".into());
    }
    Ok(object)
}
