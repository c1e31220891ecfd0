//! Captions as tokens.

use std::collections::{BTreeSet, HashMap, HashSet};

use infeed_catalog::classes::read_list;
use infeed_catalog::{Catalog, find_name};
use infeed_engine::{Error, Result};
use infeed_formats::manifest::Manifest;
use infeed_formats::names::TOKENS;
use infeed_runtime::map_in_parallel;
use infeed_runtime::{count, quoted};
use regex::Regex;

use super::ConvertOptions;
use crate::misuse;

/// Padding, start, end and unknown: our names for them, then those of other vocabularies.
const SPECIAL: [&[&str]; 4] = [
    &["<pad>", "[pad]"],
    &["<start>", "<sos>", "<bos>", "<s>", "[cls]"],
    &["<end>", "<eos>", "</s>", "[sep]"],
    &["<unk>", "[unk]"],
];

pub struct Tokenizer {
    /// The feature that holds the text.
    pub caption: String,
    pattern: Option<Regex>,
    numbers: HashMap<String, i64>,
    /// In the order of [`SPECIAL`].
    special: [i64; 4],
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
        let pattern = source.as_deref().map(Regex::new).transpose();
        let pattern = pattern.map_err(|error| misuse(format_args!("--token-pattern: {error}")))?;
        let mut tokenizer = Self { caption, pattern, numbers: HashMap::new(), special: [0; 4] };

        let found = tokenizer.distinct_tokens(catalog, options)?;
        let mut vocabulary = match &options.vocabulary {
            Some(path) => {
                read_list(path, |manifest| manifest.vocabulary).map_err(Error::storage)?
            }
            None => SPECIAL.iter().map(|names| names[0].to_owned()).collect(),
        };
        for (number, names) in tokenizer.special.iter_mut().zip(SPECIAL) {
            let listed =
                vocabulary.iter().position(|token| names.contains(&&*token.to_lowercase()));
            *number = listed.unwrap_or_else(|| {
                vocabulary.push(names[0].to_owned());
                vocabulary.len() - 1
            }) as i64;
        }
        let known: HashSet<_> = vocabulary.iter().collect();
        let new: Vec<_> = found.into_iter().filter(|token| !known.contains(token)).collect();
        if options.vocabulary.is_none() {
            vocabulary.extend(new);
        } else if !new.is_empty() {
            let (number, tokens) = (count(new.len(), "token"), quoted(&new));
            catalog.notes.push(format!("{number} not in the vocabulary became unknown: {tokens}"));
        }
        tokenizer.numbers = vocabulary.iter().cloned().zip(0..).collect();
        (catalog.manifest.vocabulary, catalog.manifest.token_pattern) = (vocabulary, source);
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
                self.split(&text, |token| {
                    if !found.contains(token) {
                        found.insert(token.to_owned());
                    }
                });
            }
            options.control.check_stop().map(|()| found)
        })?;
        Ok(found.into_iter().flatten().collect())
    }

    /// What the pattern does not match is a token for each character, except for spaces.
    fn split(&self, text: &str, mut visit: impl FnMut(&str)) {
        let Some(pattern) = &self.pattern else {
            return text.matches(|_| true).for_each(visit);
        };
        let mut done = 0;
        for found in pattern.find_iter(text).filter(|found| !found.is_empty()) {
            text[done..found.start()].matches(|c: char| !c.is_whitespace()).for_each(&mut visit);
            visit(found.as_str());
            done = found.end();
        }
        text[done..].matches(|c: char| !c.is_whitespace()).for_each(visit);
    }

    /// The tokens of a caption, between start and end.
    pub fn encode(&self, text: &str) -> Vec<i64> {
        let [_, start, end, unknown] = self.special;
        let mut tokens = vec![start];
        self.split(text, |token| tokens.push(self.numbers.get(token).copied().unwrap_or(unknown)));
        tokens.push(end);
        tokens
    }
}
