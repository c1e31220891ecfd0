//! A conversion, decided in full before anything is written: which samples go where, and how each
//! is made. It depends on the input and the options alone.

use std::collections::HashSet;
use std::ops::Range;

use infeed_augment::Key;
use infeed_codec::Format;
use infeed_engine::{Error, Permutation, Result};
use xxhash_rust::xxh3::Xxh3Default;

use super::ConvertOptions;
use super::images::{Changed, Fault, Role, Tools, encode_raw};
use super::input::Input;
use super::options::{DatasetFormat, ImageFormat};
use super::output::folders;
use super::shards::Found;
use super::tokens::Tokenizer;
use crate::ordered::for_each_in_order;
use crate::records::{image_error, split_damage};
use crate::{bad_data, misuse};
use infeed_catalog::annotations::Annotations;
use infeed_catalog::{Catalog, Cell, find_name};
use infeed_catalog::{Sample, Values};
use infeed_formats::names::IMAGE;
use infeed_formats::names::TOKENS;
use infeed_formats::{Example, FeatureType, FeatureTypes};

/// The samples that are converted on trial to see how large they come out.
const TRIALS: usize = 24;

pub struct Plan {
    pub options: ConvertOptions,
    /// Its rows are in the order in which they are written.
    pub catalog: Catalog,
    pub shards: usize,
    /// For output to folders: where each row's files go.
    pub file_names: Vec<String>,
    found: Found,
    types: FeatureTypes,
    annotations: Option<Annotations>,
    tokenizer: Option<Tokenizer>,
    renames: Vec<(String, String)>,
}

/// A finished sample.
pub struct Made {
    pub sample: Sample,
    /// For each feature that is one JPEG.
    pub seek_points: Vec<(String, Vec<u8>)>,
    /// What may be wrong with its annotations.
    pub doubt: Option<&'static str>,
}

impl Plan {
    pub fn new(
        Input { mut catalog, found, types, annotations }: Input,
        tokenizer: Option<Tokenizer>,
        options: &ConvertOptions,
    ) -> Result<Self> {
        let is_folders = options.output_format == DatasetFormat::Folders;
        if catalog.images.is_empty() && (is_folders || options.changes_images()) {
            return Err(misuse("no feature of the input holds encoded images to resize or save"));
        }
        catalog.manifest.reencoded |= options.changes_images();
        let file_names = if is_folders { folders::file_names(&catalog) } else { Vec::new() };
        if options.shuffle && !is_folders {
            let len = catalog.rows.len() as u64;
            let order = Permutation::new(Key::new(options.seed).named("convert"), len);
            catalog.rows = (0..len).map(|at| catalog.rows[order.at(at) as usize]).collect();
        }
        let mut plan = Self {
            options: options.clone(),
            catalog,
            shards: 1,
            file_names,
            found,
            types,
            annotations,
            tokenizer,
            renames: Vec::new(),
        };
        let (bytes, features) = plan.try_out()?;
        plan.shards =
            (bytes.div_ceil(options.shard_size) as usize).clamp(1, plan.catalog.rows.len());
        for (old, new) in &options.rename {
            plan.renames.push((
                find_name(&features, old, "--rename").map_err(Error::storage)?,
                new.clone(),
            ));
        }
        let mut names = HashSet::new();
        match features.iter().map(|name| plan.renamed(name)).find(|&name| !names.insert(name)) {
            Some(name) => Err(misuse(format_args!("--rename: two features would be {name:?}"))),
            None => Ok(plan),
        }
    }

    /// Estimates the size of the output, and finds its features.
    fn try_out(&self) -> Result<(u64, Vec<String>)> {
        let Catalog { rows, columns, records, .. } = &self.catalog;
        let stored = |row: usize| {
            let record = records.as_ref().map_or(0, |set| set.record_len(row as u64));
            record + self.catalog.files_of(row).map(|(_, blob)| blob.len).sum::<u64>()
        };
        let trials = rows.len().min(TRIALS);
        let mut features: Vec<_> = columns.keys().cloned().collect();
        let (mut made, mut size_in, mut size_out) = (0.0, 0.0, 0.0);
        let make = |tools: &mut Tools, trial| {
            let row = rows[trial * rows.len() / trials];
            Ok(split_damage(self.make(row, tools))?.ok().map(|made| (row, made.sample)))
        };
        for_each_in_order(trials, self.options.control.threads()?, make, |trial| {
            if let Some((row, sample)) = trial {
                (made, size_in) = (made + 1.0, size_in + stored(row) as f64);
                size_out += sample.size() as f64;
                features.extend(sample.features.into_keys());
            }
            Ok(())
        })?;
        features.sort();
        features.dedup();
        let per_sample = |size: f64| size / f64::max(made, 1.0) * rows.len() as f64;
        let bytes = match self.options.changes_images() {
            true => per_sample(size_out),
            false => {
                rows.iter().map(|&row| stored(row) as f64).sum::<f64>()
                    + per_sample(size_out - size_in)
            }
        };
        Ok((bytes as u64, features))
    }

    /// The positions, in the catalog's rows, of a shard's samples.
    pub fn positions(&self, shard: usize) -> Range<usize> {
        let start = |shard| shard * self.catalog.rows.len() / self.shards;
        start(shard)..start(shard + 1)
    }

    pub fn renamed<'n>(&'n self, name: &'n str) -> &'n str {
        self.renames.iter().find(|(old, _)| old == name).map_or(name, |(_, new)| new)
    }

    /// Changes if anything does that the output depends on.
    pub fn digest(&self) -> u64 {
        let Catalog { rows, columns, records, manifest, .. } = &self.catalog;
        let mut digest = Xxh3Default::new();
        let mut add = |bytes: &[u8]| {
            digest.update(&bytes.len().to_le_bytes());
            digest.update(bytes);
        };
        add(self.options.essence().as_bytes());
        add(&manifest.to_bytes());
        add(&records.as_ref().map_or(0, |set| set.fingerprint()).to_le_bytes());
        columns.keys().for_each(|name| add(name.as_bytes()));
        for &row in rows {
            add(&row.to_le_bytes());
            for (_, blob) in self.catalog.files_of(row) {
                add([blob.len, blob.stamp].map(u64::to_le_bytes).as_flattened());
            }
            for column in columns.values() {
                column.row(row).for_each(|cell| match cell {
                    Cell::Int(number) => add(&number.to_le_bytes()),
                    Cell::Float(number) => add(&number.to_le_bytes()),
                    Cell::Text(bytes) => add(bytes),
                });
                add(&[]);
            }
        }
        digest.digest()
    }

    /// Reads and converts one row. An error of the data means that this row alone is bad.
    pub fn make(&self, row: usize, tools: &mut Tools) -> Result<Made> {
        let (mut sample, doubt) = self.load(row)?;
        if let Some(tokenizer) = &self.tokenizer {
            let text = self.catalog.columns[&tokenizer.caption].text(row).unwrap_or_default();
            let ids = tokenizer.vocabulary.encode(&text).into_iter().map(i64::from);
            sample.features.insert(TOKENS.into(), Values::Ints(ids.collect()));
        }
        let wants_points = self.options.seek_points && self.options.output_format.holds_examples();
        let (mut seek_points, mut changes) = (Vec::new(), Vec::new());
        // Beside another image, an empty one stands for one that the sample does not have.
        let has_image = self.catalog.images.iter().any(|name| {
            matches!(sample.features.get(name), Some(Values::Bytes(all)) if all.iter().any(|it| !it.is_empty()))
        });
        for name in &self.catalog.images {
            let role = match (self.types.get(name), changes.first()) {
                (Some(FeatureType::Mask), Some((_, Changed { placement, .. }))) => {
                    Role::Mask(placement.for_annotations(&sample).orientation)
                }
                (Some(FeatureType::Mask), None) => Role::Mask(Default::default()),
                _ => Role::Picture,
            };
            let Some(Values::Bytes(images)) = sample.features.get_mut(name) else { continue };
            let seeks = wants_points && images.len() == 1;
            for image in images.iter_mut().filter(|image| !(has_image && image.is_empty())) {
                let points = (self.convert_image((name, role), image, seeks, tools, &mut changes))
                    .map_err(|fault| image_error(self.describe(row, name), &*fault))?;
                seek_points.extend(points.map(|points| (self.renamed(name).to_owned(), points)));
            }
        }
        if let Some((_, first)) = changes.first() {
            first.placement.update(&mut sample, &self.types, &self.catalog.images)?;
            self.describe_encoding(&mut sample, &changes, tools)
                .map_err(|fault| bad_data(self.catalog.describe(row), fault))?;
        }
        if !self.renames.is_empty() {
            let features = std::mem::take(&mut sample.features).into_iter();
            sample.features =
                features.map(|(name, it)| (self.renamed(&name).to_owned(), it)).collect();
        }
        Ok(Made { sample, seek_points, doubt })
    }

    /// A row with encoded images and drawn masks, and what may be wrong with its annotations.
    fn load(&self, row: usize) -> Result<(Sample, Option<&'static str>)> {
        let is_verbatim = !self.options.changes_images() && self.options.rename.is_empty();
        let mut sample = self.catalog.load(row, is_verbatim).map_err(Error::storage)?;
        let fail = |cause: String| bad_data(self.catalog.describe(row), cause);
        if let Some(name) =
            self.found.required.as_ref().filter(|&name| !sample.features.contains_key(name))
        {
            return Err(fail(format!("{name:?} holds no bytes; embed the images")));
        }
        for name in &self.found.raw_images {
            encode_raw(&mut sample, name)
                .map_err(|fault| fail(format!("feature {name:?}: {fault}")))?;
        }
        let Some(annotations) = &self.annotations else { return Ok((sample, None)) };
        let as_example = |payload| Example::parse(payload).expect("we wrote it");
        let payload = sample.clone().into_payload();
        let findings = annotations.examine(&as_example(&payload)).map_err(fail)?;
        let added = findings.features.encode();
        sample.features.extend(Sample::of(&as_example(&added)).features);
        // What a mask was drawn from cannot follow the pixels.
        if let Some(drawing) = annotations
            .drawing
            .as_ref()
            .filter(|it| self.options.changes_images() && it.source() != it.feature())
        {
            sample.features.remove(drawing.source());
        }
        Ok((sample, findings.doubt))
    }

    fn convert_image<'n>(
        &self,
        (name, role): (&'n str, Role),
        image: &mut Vec<u8>,
        wants_points: bool,
        tools: &mut Tools,
        changes: &mut Vec<(&'n str, Changed)>,
    ) -> Result<Option<Vec<u8>>, Fault> {
        if self.options.changes_images() {
            let mut changed = tools.change(role, image, &self.options)?;
            let bytes = changed.bytes.take();
            changes.push((name, changed));
            if let Some(bytes) = bytes {
                *image = bytes;
                let is_raw = self.options.format == Some(ImageFormat::Raw);
                if is_raw || !wants_points || Format::of(image) != Some(Format::Jpeg) {
                    return Ok(None);
                }
            }
        }
        tools.check(image, wants_points)
    }

    /// Corrects what a record says of its image's format, and gives raw pixels their shape.
    fn describe_encoding(
        &self,
        sample: &mut Sample,
        changes: &[(&str, Changed)],
        tools: &Tools,
    ) -> Result<(), Fault> {
        let (first_name, first) = &changes[0];
        let is_raw = self.options.format == Some(ImageFormat::Raw);
        if let (Some(_), Values::Bytes(images)) =
            (sample.text("image/format"), &sample.features[*first_name])
        {
            let format = Format::of(&images[0]).filter(|_| !is_raw).map_or("raw", Format::name);
            sample
                .features
                .insert("image/format".into(), Values::Bytes(vec![format.to_lowercase().into()]));
        }
        let shape = |image: &Changed, stacked: usize| {
            let size = image.placement.output;
            Values::Ints(
                [size.height, size.width, image.channels * stacked].map(|n| n as i64).into(),
            )
        };
        if is_raw && self.options.layout.stack.is_empty() {
            sample
                .features
                .extend(changes.iter().map(|(name, it)| (format!("{name}_shape"), shape(it, 1))));
        } else if is_raw {
            if changes
                .iter()
                .any(|(_, it)| (shape(it, 1), it.dtype) != (shape(first, 1), first.dtype))
            {
                return Err(
                    "the files of its stack differ in size or depth; use --resize and --square"
                        .into(),
                );
            }
            let parts =
                changes.iter().filter_map(|(name, _)| match sample.features.remove(*name)? {
                    Values::Bytes(mut images) => images.pop(),
                    _ => None,
                });
            let stacked = tools.stack(&parts.collect::<Vec<_>>(), first)?;
            sample.features.insert(IMAGE.into(), Values::Bytes(vec![stacked]));
            sample.features.insert(format!("{IMAGE}_shape"), shape(first, changes.len()));
        }
        Ok(())
    }

    fn describe(&self, row: usize, feature: &str) -> String {
        match self.catalog.files_of(row).find(|(name, _)| *name == feature) {
            Some((_, blob)) => self.catalog.blobs.describe(blob),
            None => format!("{}: feature {feature:?}", self.catalog.describe(row)),
        }
    }
}
