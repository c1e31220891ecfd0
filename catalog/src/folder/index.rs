//! Making a folder's table of templates, and keeping that of a large one in the cache.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::path::{self, Path, PathBuf};

use infeed_formats::spliced::{Hole, Table, TableWriter, Template};
use infeed_formats::{OpenOptions, Schema, expand_home};
use infeed_runtime::{count, some_of};
use infeed_storage::{Error, FileBytes, Kind, Result};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{Xxh3Default, xxh3_64};

use crate::annotations::{Annotations, with_usual_types};
use crate::blob::{Blobs, Source};
use crate::dependency::Dependency;
use crate::error::{check_cancelled, misuse};
use crate::{Catalog, FolderLayout, Reading, classes};

/// Fewer files are listed anew each time, which is quick and notices every change.
const FEWEST_CACHED: usize = 10_000;

#[derive(Serialize, Deserialize)]
pub struct Header {
    sources: Vec<Source>,
    dependencies: Vec<Dependency>,
    /// Of all the templates, which the table does not check by itself.
    digest: u64,
    /// Changes with any file's time.
    pub version: u64,
    pub schema: Schema,
    pub annotations: Option<Annotations>,
    pub notes: Vec<String>,
}

pub struct Index {
    pub table: Table,
    pub header: Header,
    pub blobs: Blobs,
    /// Where the cache keeps it, or would.
    pub entry: PathBuf,
}

impl Index {
    pub fn open(inputs: &[PathBuf], layout: &FolderLayout, options: &OpenOptions) -> Result<Self> {
        let inputs: &Vec<_> = &inputs.iter().map(|it| expand_home(it).into_owned()).collect();
        // Relative paths in the layout mean other files from another working directory.
        let described = format!(
            "{} {:?} {inputs:?} {layout:?}",
            env!("CARGO_PKG_VERSION"),
            path::absolute(".").ok().map(OsString::from)
        );
        let entry = options.cache.entry(Kind::Folder, xxh3_64(described.as_bytes()));
        if let Some(index) = Self::load(&entry) {
            return Ok(index);
        }
        let catalog = list(inputs, layout, options)?;
        let is_lasting = catalog.rows.len() >= FEWEST_CACHED
            && !catalog.blobs.has_spool()
            && !catalog.blobs.is_remote()
            && catalog.dependencies.iter().all(Dependency::is_settled)
            && !inputs.iter().any(|input| !input.ancestors().any(Path::is_file) && !input.exists());
        let bytes =
            write(&catalog, layout).map_err(|error| Error::unreadable(&inputs[0], error))?;
        if is_lasting
            && options.cache.write(&entry, &[&bytes])
            && let Some(index) = Self::load(&entry)
        {
            return Ok(index);
        }
        let (table, header) = Table::parse(bytes).expect("it has just been written");
        Ok(Self { table, header, blobs: catalog.blobs, entry })
    }

    fn load(entry: &Path) -> Option<Self> {
        let bytes = FileBytes::of(&File::open(entry).ok()?, entry).ok()?;
        let (table, header) = Table::parse::<Header>(bytes)?;
        if header.dependencies.iter().any(Dependency::has_changed)
            || xxh3_64(table.templates()) != header.digest
        {
            return None;
        }
        let mut blobs = Blobs::default();
        blobs.sources = header.sources.clone();
        Some(Self { table, header, blobs, entry: entry.into() })
    }
}

fn list(inputs: &[PathBuf], layout: &FolderLayout, options: &OpenOptions) -> Result<Catalog> {
    let mut catalog = Catalog::new(options.cache.path().into());
    let stated = inputs.iter().any(infeed_storage::is_url).then_some(crate::Stated::Files);
    let reading = Reading {
        layout,
        stated,
        output: None,
        caption: None,
        group: None,
        threads: options.threads,
    };
    if crate::read(inputs, &reading, &mut catalog)?.is_some() {
        return Err(misuse(format_args!(
            "{}: it holds shards, and no loose images; read it with `tfrecord`, `arrayrecord` or `parquet`",
            inputs[0].display()
        )));
    }
    classes::number_classes(&mut catalog, layout)?;
    Catalog::check_problems(&catalog.problems, catalog.rows.len(), inputs, layout.skip_bad)?;
    catalog.declare_types(&layout.types, &catalog.features())?;
    if !catalog.problems.is_empty() {
        catalog.notes.push(format!(
            "left out {}: {}",
            count(catalog.problems.len(), "file or row"),
            some_of(&catalog.problems, 3)
        ));
    }
    check_cancelled().map(|()| catalog)
}

fn write(catalog: &Catalog, layout: &FolderLayout) -> io::Result<Vec<u8>> {
    let (mut writer, mut version) = (TableWriter::new(Vec::new()), Xxh3Default::new());
    for &row in &catalog.rows {
        let columns = catalog.columns_of(row).into_payload();
        let (mut template, mut identity, mut stamps) =
            (Template::default(), Xxh3Default::new(), Vec::new());
        template.push(&columns);
        identity.update(&columns);
        for (feature, blob) in catalog.files_of(row) {
            template.push_feature(feature, Hole { len: blob.len, address: &blob.address() });
            identity.update(&blob.len.to_le_bytes());
            let archive = catalog.blobs.sources[blob.source as usize].stamp;
            stamps.extend([blob.len, blob.stamp, archive].map(u64::to_le_bytes).as_flattened());
        }
        // States must survive a copy, which changes times. Seek points must not survive an edit.
        version.update(&stamps);
        writer.add(template, xxh3_64(&stamps) as u32, identity.digest())?;
    }
    let header = Header {
        sources: catalog.blobs.sources.clone(),
        dependencies: catalog.dependencies.clone(),
        digest: xxh3_64(writer.out()),
        version: version.digest() ^ xxh3_64(format!("{layout:?}").as_bytes()),
        schema: infeed_formats::Manifest {
            label: catalog.label.clone(),
            ..catalog.manifest.clone()
        }
        .into_schema(),
        annotations: catalog.annotations(
            layout,
            with_usual_types(catalog.manifest.types.clone(), &catalog.features()),
        ),
        notes: catalog.notes.clone(),
    };
    writer.finish(&header)
}
