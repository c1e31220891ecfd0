//! A conversion, decided in full before anything is written: which samples go where.
//! It depends on the input and the options alone.

mod sample;

use std::collections::HashSet;
use std::ops::Range;

use infeed_augment::Key;
use infeed_catalog::annotations::Annotations;
use infeed_catalog::{Catalog, Cell, find_name};
use infeed_engine::{Error, Permutation, Result};
use infeed_formats::FeatureTypes;
use xxhash_rust::xxh3::Xxh3Default;

pub use self::sample::Converted;
use super::ConvertOptions;
use super::images::ImageConverter;
use super::input::Input;
use super::options::DatasetFormat;
use super::output::folders;
use super::shards::Found;
use super::tokens::Tokenizer;
use crate::misuse;
use crate::ordered::for_each_in_order;
use crate::records::split_damage;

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
        let make = |converter: &mut ImageConverter, trial| {
            let row = rows[trial * rows.len() / trials];
            Ok(split_damage(self.make(row, converter))?.ok().map(|made| (row, made.sample)))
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
        add(self.options.output_settings().as_bytes());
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
}
