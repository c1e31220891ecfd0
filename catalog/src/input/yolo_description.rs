//! What a YOLO dataset's YAML file, or its list of classes, says.

use std::fs;
use std::path::{self, Path, PathBuf};

use infeed_storage::{Result, is_url};
use yaml_rust2::{Yaml, YamlLoader};

use super::{Reading, listing};
use crate::catalog::Catalog;
use crate::classes::read_list;
use crate::error::bad_data;
use crate::table::decode_text;

pub const CLASS_LISTS: [&str; 3] = ["classes.txt", "obj.names", "_darknet.labels"];
const USUAL_YAML: &str = "data.yaml";

#[derive(Default)]
pub struct Description {
    pub classes: Vec<String>,
    /// How many keypoints an object has, and how many numbers each.
    pub keypoints: Option<(usize, usize)>,
}

/// From the labels' folder or one of the two above it, as in `data.yaml` and `labels/train`. The
/// nearest names win, but only a YAML file can tell of keypoints.
pub fn describe(folder: &Path, reading: &Reading, catalog: &mut Catalog) -> Result<Description> {
    let whole =
        if is_url(folder) { folder.into() } else { path::absolute(folder).unwrap_or_default() };
    let mut found = Vec::new();
    for folder in whole.ancestors().take(3) {
        let before = found.len();
        for file in yaml_files(folder) {
            let Ok(bytes) = listing::read_file(&file, reading, catalog) else { continue };
            let text = decode_text(&bytes, None).map(|it| it.0).unwrap_or_default();
            match has_names(&text).then(|| from_yaml(&text)) {
                None => {}
                Some(Ok(description)) => found.push((file, description)),
                Some(Err(cause)) if found.is_empty() => {
                    return Err(bad_data(file.display(), cause));
                }
                Some(Err(cause)) => {
                    catalog.notes.push(format!("{} is not read: {cause}", file.display()))
                }
            }
        }
        if found.len() > before {
            break;
        }
        let mut lists = CLASS_LISTS.iter().map(|name| folder.join(name));
        if let Some(list) = lists.find(|it| found.is_empty() && it.is_file()) {
            catalog.depends_on(&list);
            let classes = read_list(&list, |it| it.classes)?;
            found.push((list, Description { classes, keypoints: None }));
        }
    }
    let Some((file, Description { classes, .. })) = found.first() else {
        return Ok(Description::default());
    };
    if let Some((other, _)) = found.iter().find(|it| it.1.classes != *classes) {
        catalog.notes.push(format!(
            "the classes are those of {}, and {} has others; move away the one that is not meant",
            file.display(),
            other.display()
        ));
    }
    let yaml = found.iter().find(|it| is_yaml(&it.0) && it.1.classes == *classes);
    Ok(Description { classes: classes.clone(), keypoints: yaml.and_then(|it| it.1.keypoints) })
}

fn has_names(yaml: &str) -> bool {
    yaml.lines().any(|line| line.split_once(':').is_some_and(|it| it.0.trim_end() == "names"))
}

fn is_yaml(file: &Path) -> bool {
    file.extension().is_some_and(|it| it == "yaml" || it == "yml")
}

/// The one with the usual name comes first. In an archive or a bucket, no other is tried.
fn yaml_files(folder: &Path) -> Vec<PathBuf> {
    let mut files: Vec<_> = fs::read_dir(folder)
        .map_or(vec![folder.join(USUAL_YAML)], |all| all.flatten().map(|it| it.path()).collect());
    files.retain(|file| is_yaml(file));
    files.sort_by_key(|file| (!file.ends_with(USUAL_YAML), file.clone()));
    files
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
