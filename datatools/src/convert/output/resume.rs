//! Deciding whether what an output folder holds may be continued, replaced or neither.

use std::path::PathBuf;

use infeed_catalog::is_shard_name;
use infeed_engine::Result;
use infeed_formats::manifest::MANIFEST;
use infeed_runtime::some_of;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::folders::TABLE;
use crate::convert::ConvertOptions;
use crate::convert::options::DatasetFormat;
use crate::misuse;
use crate::sink::{HIDDEN, Sink};

pub const SKIPPED: &str = "skipped.txt";
const CLAIM: &str = ".infeed/conversion";

/// Says which conversion the folder's shards belong to. Both are digests.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
struct Claim {
    /// Of this release, the inputs' paths and the options.
    command: u64,
    plan: u64,
}

pub struct Destination<'a> {
    sink: &'a Sink,
    options: &'a ConvertOptions,
    command: u64,
    found: Option<Claim>,
    /// What is there already, and could be mistaken for this conversion's or be replaced by it.
    in_the_way: Vec<String>,
}

impl<'a> Destination<'a> {
    /// Refuses another command's output at once, before the input is read.
    pub fn check(sink: &'a Sink, inputs: &[PathBuf], options: &'a ConvertOptions) -> Result<Self> {
        let inputs: Vec<_> =
            inputs.iter().map(|it| it.canonicalize().unwrap_or(it.clone())).collect();
        let settings = options.output_settings();
        let command =
            xxh3_64(format!("{} {inputs:?} {settings}", env!("CARGO_PKG_VERSION")).as_bytes());
        let found = read_claim(sink);
        let mut in_the_way = sink.list("")?;
        in_the_way.retain(|name| match options.output_format {
            DatasetFormat::Folders => !name.starts_with('.'),
            _ => {
                [MANIFEST, SKIPPED].contains(&&**name)
                    || is_shard_name(name)
                    || name.ends_with(".tar")
            }
        });
        let destination = Self { sink, options, command, found, in_the_way };
        if destination.found.is_none_or(|found| found.command != command) {
            destination.check_replaceable("it already holds")?;
        }
        Ok(destination)
    }

    fn check_replaceable(&self, why: &str) -> Result<()> {
        if self.in_the_way.is_empty() || self.options.overwrite {
            return Ok(());
        }
        Err(misuse(format_args!(
            "{}: {why} {}; choose another folder, or replace that with --overwrite",
            self.sink.path("").display(),
            some_of(&self.in_the_way, 2)
        )))
    }

    /// Clears away any other conversion, and returns a note on shards that are not ours to remove.
    pub fn claim(self, plan: u64) -> Result<Option<String>> {
        let claim = Claim { command: self.command, plan };
        let is_finished = self.in_the_way.iter().any(|name| name == MANIFEST);
        if self.found == Some(claim) && !(is_finished && self.options.overwrite) {
            return Ok(None);
        }
        // The same command may start again after the input was mended, but not once it finished.
        if is_finished {
            self.check_replaceable("the input has changed since it was converted to")?;
        }
        let is_ours =
            |name: &str| name.starts_with("shard-") || [MANIFEST, SKIPPED].contains(&name);
        for name in self.sink.list(HIDDEN)?.iter().filter(|name| is_ours(name)) {
            self.sink.remove(&format!("{HIDDEN}/{name}"))?;
        }
        let mut others = Vec::new();
        for name in &self.in_the_way {
            let is_replaced = match self.options.output_format {
                DatasetFormat::Folders => name == TABLE,
                _ => is_ours(name),
            };
            if is_replaced { self.sink.remove(name)? } else { others.push(name) }
        }
        self.sink.put(CLAIM, &serde_json::to_vec(&claim).expect("it is plain data"))?;
        Ok((!others.is_empty())
            .then(|| format!("older files in the output folder stay: {}", some_of(others, 3))))
    }
}

fn read_claim(sink: &Sink) -> Option<Claim> {
    serde_json::from_slice(&sink.read(CLAIM)?).ok()
}

pub fn is_claimed_for(sink: &Sink, plan: u64) -> bool {
    read_claim(sink).is_some_and(|claim| claim.plan == plan)
}

/// Leaves nothing of the run in the hidden folder.
pub fn forget(sink: &Sink) -> Result<()> {
    let names = sink.list(HIDDEN)?.into_iter().filter(|name| name.starts_with("shard-"));
    names.into_iter().try_for_each(|name| sink.remove(&format!("{HIDDEN}/{name}")))?;
    sink.remove(CLAIM)
}
