//! YOLO labels: a text file for each image, with a line for each object.

use std::fs;
use std::path::{self, Path};

use infeed_formats::names::{ID, PATH, extension, file_name, split_image_extension};
use infeed_runtime::{count, map_in_parallel};
use infeed_storage::{Result, is_url};
use yaml_rust2::{Yaml, YamlLoader};

use super::files::Item;
use super::objects::{self, Object};
use super::{Reading, listing, partners};
use crate::Frame;
use crate::annotations::LARGEST_FRACTION;
use crate::blob::Blob;
use crate::catalog::Catalog;
use crate::classes::read_list;
use crate::error::{bad_data, check_cancelled, misuse};
use crate::table::decode_text;

const CLASS_LISTS: [&str; 3] = ["classes.txt", "obj.names", "_darknet.labels"];
/// What the dataset's YAML file, or its list of classes, says.
#[derive(Default)]
struct Description {
    classes: Vec<String>,
    /// How many keypoints an object has, and how many numbers each.
    keypoints: Option<(usize, usize)>,
}

pub fn read(
    folder: &Path,
    mut files: Vec<Blob>,
    items: Vec<Item>,
    reading: &Reading,
    catalog: &mut Catalog,
) -> Result<()> {
    files.retain(|blob| {
        extension(&blob.name) == "txt" && !CLASS_LISTS.contains(&file_name(&blob.name))
    });
    if files.is_empty() {
        let cause = "the folder has no .txt files of YOLO labels; name their folder, or a table";
        return Err(misuse(format_args!("{}: {cause}", folder.display())));
    }
    let description = describe(folder, reading, catalog)?;
    let names: Vec<_> = items.iter().map(Item::name).collect();
    let partners = partners::find(&names, &files, catalog);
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
    // These are often edited in place, which their folder's time does not show.
    files.iter().for_each(|file| catalog.depends_on(&catalog.blobs.path_of(file)));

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

/// From the labels' folder or one of the two above it, as in `data.yaml` and `labels/train`.
fn describe(folder: &Path, reading: &Reading, catalog: &mut Catalog) -> Result<Description> {
    let whole =
        if is_url(folder) { folder.into() } else { path::absolute(folder).unwrap_or_default() };
    for folder in whole.ancestors().take(3) {
        // In an archive or a bucket, only the usual name is tried.
        let mut files: Vec<_> = fs::read_dir(folder)
            .map_or(vec![folder.join("data.yaml")], |all| {
                all.flatten().map(|it| it.path()).collect()
            });
        files.retain(|file| file.extension().is_some_and(|it| it == "yaml" || it == "yml"));
        files.sort();
        for file in files {
            let Ok(bytes) = listing::read_file(&file, reading, catalog) else { continue };
            let text = decode_text(&bytes, None).map(|it| it.0).unwrap_or_default();
            if text.lines().any(|line| line.starts_with("names")) {
                return from_yaml(&text).map_err(|cause| bad_data(file.display(), cause));
            }
        }
        if let Some(list) = CLASS_LISTS.iter().map(|name| folder.join(name)).find(|it| it.is_file())
        {
            catalog.depends_on(&list);
            return Ok(Description {
                classes: read_list(&list, |it| it.classes)?,
                keypoints: None,
            });
        }
    }
    Ok(Description::default())
}

fn from_yaml(text: &str) -> Result<Description, String> {
    let documents =
        YamlLoader::load_from_str(text).map_err(|it| format!("it is no valid YAML: {it}"))?;
    let yaml = documents.first().unwrap_or(&Yaml::Null);
    let names = &yaml["names"];
    let len = names.as_vec().map(Vec::len).or(names.as_hash().map(|it| it.len())).unwrap_or(1);
    let name = |number: usize| match names[number].borrowed_or(&names[&*number.to_string()]) {
        Yaml::String(name) | Yaml::Real(name) => Ok(name.clone()),
        Yaml::Boolean(flag) => Ok(flag.to_string()),
        Yaml::Integer(name) => Ok(name.to_string()),
        _ => Err(format!("`names` has no name for class {number}; list them all, from 0")),
    };
    let side = |axis: usize| {
        usize::try_from(yaml["kpt_shape"][axis].as_i64()?).ok().filter(|&it| it < 1 << 16)
    };
    let keypoints = side(0).zip(side(1).filter(|numbers| (2..=3).contains(numbers)));
    Ok(Description { classes: (0..len).map(name).collect::<Result<_, _>>()?, keypoints })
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
