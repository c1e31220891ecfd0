//! From the inputs to a catalog whose features have their types.

use std::path::PathBuf;

use infeed_catalog::annotations::{Annotations, has_type, may_hold_coordinates};
use infeed_catalog::{Catalog, Reading, Stated, classes};
use infeed_engine::{BoxFormat, Error, Result};
use infeed_formats::{Example, FeatureType, FeatureTypes};
use infeed_runtime::quoted;

use super::shards::{self, Found};
use super::{ConvertOptions, DatasetFormat};
use crate::sink::Sink;
use crate::types::{SAMPLED, Typed};

/// What is to be converted.
pub struct Input {
    pub catalog: Catalog,
    pub found: Found,
    /// The masks, boxes and points, which must follow their image.
    pub types: FeatureTypes,
    /// What each sample's annotations are checked by, unless records are only copied.
    pub annotations: Option<Annotations>,
}

impl Input {
    pub fn read(inputs: &[PathBuf], sink: &Sink, options: &ConvertOptions) -> Result<Self> {
        let (output, layout) = (sink.path(""), &options.layout);
        let stated = options.input_format.map(|format| match format {
            DatasetFormat::Folders => Stated::Files,
            DatasetFormat::Parquet => Stated::Parquet,
            DatasetFormat::Webdataset => Stated::Webdataset,
            DatasetFormat::Tfrecord | DatasetFormat::Arrayrecord => Stated::Examples,
        });
        let (caption, group, threads) =
            (options.caption.as_ref(), options.group.as_ref(), options.control.threads()?);
        let reading = Reading { layout, stated, output: Some(&output), caption, group, threads };
        let mut catalog = Catalog::new(sink.scratch());
        let mut found =
            match infeed_catalog::read(inputs, &reading, &mut catalog).map_err(Error::storage)? {
                Some(shards) => {
                    shards::read(&shards, &sink.scratch(), &reading, options, &mut catalog)?
                }
                None => Found::default(),
            };
        classes::number_classes(&mut catalog, layout).map_err(Error::storage)?;
        found.features.extend(catalog.features());
        if !catalog.rows.is_empty() {
            catalog.declare_types(&layout.types, &found.features).map_err(Error::storage)?;
        }
        catalog.images.retain(|name| catalog.manifest.types.get(name) != Some(&FeatureType::Other));
        catalog.images.extend(catalog.drawing.iter().map(|it| it.feature().to_owned()));

        let types = find_types(&mut catalog, &found, options);
        // The picture comes first, since all else follows it.
        catalog.images.sort_by_key(|name| types.get(name) == Some(&FeatureType::Mask));
        let is_examined = catalog.records.is_none() || options.changes_images();
        let annotations = is_examined.then(|| catalog.annotations(layout, types.clone())).flatten();
        Ok(Self { catalog, found, types, annotations })
    }
}

/// Evenly spread samples, and one with each image that none of those has.
fn some_payloads(catalog: &Catalog, found: &Found) -> Vec<Vec<u8>> {
    let load = |row| Some(catalog.load(row, false).ok()?.into_payload());
    let count = catalog.rows.len().min(SAMPLED);
    let mut payloads: Vec<_> =
        (0..count).filter_map(|at| load(catalog.rows[at * catalog.rows.len() / count])).collect();
    for name in &catalog.images {
        let mut values =
            payloads.iter().filter_map(|it| Example::recognise(it)?.get(name)?.bytes().next());
        if values.all(<[u8]>::is_empty) {
            let file = catalog.files.get(name).and_then(|all| all.iter().position(Option::is_some));
            payloads.extend(file.or(found.first_rows.get(name).copied()).and_then(load));
        }
    }
    payloads
}

fn find_types(catalog: &mut Catalog, found: &Found, options: &ConvertOptions) -> FeatureTypes {
    let features = &found.features;
    let payloads =
        if options.changes_images() { some_payloads(catalog, found) } else { Vec::new() };
    let Typed { mut types, guessed, .. } =
        Typed::of(catalog.manifest.types.clone(), features, &catalog.images, &payloads);
    if let Some(format) = options.box_format {
        for (name, kind) in types.iter_mut().filter(|it| *it.1 == FeatureType::Boxes) {
            *kind = match format {
                BoxFormat::Yxyx => FeatureType::Yxyx,
                BoxFormat::Xywh => FeatureType::Xywh,
                BoxFormat::Cxcywh => FeatureType::Cxcywh,
                _ => FeatureType::Xyxy,
            };
            catalog.manifest.types.insert(name.clone(), *kind);
        }
    }
    if options.changes_images() {
        catalog.notes.extend(guessed.iter().map(|name| {
            format!("feature {name:?} was taken for a mask, whose labels are not blended; --type {name}=image says otherwise")
        }));
        let is_known = |name: &String| {
            let is_drawn = catalog.drawing.as_ref().is_some_and(|it| it.source() == name);
            is_drawn || catalog.images.contains(name) || has_type(&types, name)
        };
        let doubtful: Vec<_> =
            features.iter().filter(|name| may_hold_coordinates(name) && !is_known(name)).collect();
        if !doubtful.is_empty() {
            catalog.notes.push(format!(
                "{} may hold positions, but did not move with the pixels; say what they are with --type, as in x,y=points",
                quoted(doubtful)
            ));
        }
    }
    types
}
