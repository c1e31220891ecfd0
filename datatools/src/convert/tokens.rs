//! Captions as tokens.

use std::collections::{BTreeSet, HashSet};

use infeed_catalog::classes::read_list;
use infeed_catalog::{Catalog, find_name};
use infeed_engine::{Error, Result, Vocabulary};
use infeed_formats::manifest::Manifest;
use infeed_formats::names::TOKENS;
use infeed_runtime::map_in_parallel;
use infeed_runtime::{count, quoted};

use super::ConvertOptions;
use crate::misuse;

pub struct Tokenizer {
    /// The feature that holds the text.
    pub caption: String,
    pub vocabulary: Vocabulary,
}

impl Tokenizer {
    /// Builds or reads the vocabulary, and puts it in the catalog's manifest.
    pub fn new(catalog: &mut Catalog, options: &ConvertOptions) -> Result<Option<Self>> {
        let Some(wanted) = &options.caption else { return Ok(None) };
        let caption =
            find_name(catalog.columns.keys(), wanted, "--caption").map_err(Error::storage)?;
        if caption != TOKENS {
            catalog.make_room_for(TOKENS);
        }
        if catalog.rows.iter().any(|&row| catalog.columns[&caption].row(row).count() > 1) {
            catalog.notes.push("of several captions, only the first becomes tokens".into());
        }
        catalog.reject(|catalog, row| {
            catalog.columns[&caption].text(row).is_none().then(|| format!("it has no {caption:?}"))
        });
        // A converted folder's vocabulary comes with the pattern that it was built with.
        let source = (options.token_pattern.clone())
            .or_else(|| Manifest::at(options.vocabulary.as_ref()?)?.token_pattern);
        let listed = options.vocabulary.as_ref().map(|path| read_list(path, |it| it.vocabulary));
        let listed = listed.transpose().map_err(Error::storage)?.unwrap_or_default();
        let vocabulary = Vocabulary::new(listed, source.as_deref())
            .map_err(|error| misuse(format_args!("--token-pattern: {error}")))?;
        let mut tokenizer = Self { caption, vocabulary };

        let found = tokenizer.distinct_tokens(catalog, options)?;
        let vocabulary = &mut tokenizer.vocabulary;
        let new: Vec<_> = found.into_iter().filter(|it| vocabulary.id(it).is_none()).collect();
        if options.vocabulary.is_none() {
            new.into_iter().for_each(|token| vocabulary.push(token));
        } else if !new.is_empty() {
            let (number, tokens) = (count(new.len(), "token"), quoted(&new));
            catalog.notes.push(format!("{number} not in the vocabulary became unknown: {tokens}"));
        }
        catalog.manifest.vocabulary = vocabulary.tokens().into();
        catalog.manifest.token_pattern = source;
        Ok(Some(tokenizer))
    }

    fn distinct_tokens(
        &self,
        catalog: &Catalog,
        options: &ConvertOptions,
    ) -> Result<BTreeSet<String>> {
        let runs: Vec<_> = catalog.rows.chunks(16_384).collect();
        let found = map_in_parallel(&runs, options.control.threads()?, |rows| {
            let mut found = HashSet::new();
            for text in rows.iter().filter_map(|&row| catalog.columns[&self.caption].text(row)) {
                self.vocabulary.split(&text, |token| {
                    if !found.contains(token) {
                        found.insert(token.to_owned());
                    }
                });
            }
            options.control.check_stop().map(|()| found)
        })?;
        Ok(found.into_iter().flatten().collect())
    }
}
