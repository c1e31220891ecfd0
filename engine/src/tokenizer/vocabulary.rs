//! The simple tokenizer that `convert` builds: a pattern that splits text, and a list of tokens.

use std::collections::HashMap;

use regex::Regex;

/// Padding, start, end and unknown: our names for them, then those of other vocabularies.
const SPECIAL: [&[&str]; 4] = [
    &["<pad>", "[pad]"],
    &["<start>", "<sos>", "<bos>", "<s>", "[cls]"],
    &["<end>", "<eos>", "</s>", "[sep]"],
    &["<unk>", "[unk]"],
];

/// Numbered tokens, and the way to find them in text.
pub struct Vocabulary {
    pattern: Option<Regex>,
    tokens: Vec<String>,
    ids: HashMap<String, u32>,
    /// In the order of [`SPECIAL`].
    special: [u32; 4],
}

impl Vocabulary {
    /// Numbers these tokens from 0, and then the special ones that they lack. Without a pattern,
    /// each character is a token.
    pub fn new(mut tokens: Vec<String>, pattern: Option<&str>) -> Result<Self, regex::Error> {
        let special = SPECIAL.map(|names| {
            let listed = tokens.iter().position(|token| names.contains(&&*token.to_lowercase()));
            listed.unwrap_or_else(|| {
                tokens.push(names[0].to_owned());
                tokens.len() - 1
            }) as u32
        });
        let ids = tokens.iter().cloned().zip(0..).collect();
        Ok(Self { pattern: pattern.map(Regex::new).transpose()?, tokens, ids, special })
    }

    /// Gives a new token the next id.
    pub fn push(&mut self, token: String) {
        self.ids.insert(token.clone(), self.tokens.len() as u32);
        self.tokens.push(token);
    }

    /// All tokens, in the order of their ids.
    pub fn tokens(&self) -> &[String] {
        &self.tokens
    }

    /// The id of a token, if it has one.
    pub fn id(&self, token: &str) -> Option<u32> {
        self.ids.get(token).copied()
    }

    /// What the pattern does not match is a token for each character, except for spaces.
    pub fn split(&self, text: &str, mut visit: impl FnMut(&str)) {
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

    /// The ids of a text, between start and end.
    pub fn encode(&self, text: &str) -> Vec<u32> {
        let [_, start, end, _] = self.special;
        let mut ids = vec![start];
        self.append_ids(text, &mut ids);
        ids.push(end);
        ids
    }

    fn append_ids(&self, text: &str, ids: &mut Vec<u32>) {
        let [.., unknown] = self.special;
        self.split(text, |token| ids.push(self.id(token).unwrap_or(unknown)));
    }
}

impl super::Tokenizer for Vocabulary {
    fn encode(&self, text: &str, ids: &mut Vec<u32>) -> Result<(), String> {
        self.append_ids(text, ids);
        Ok(())
    }

    fn id(&self, token: &str) -> Option<u32> {
        self.id(token)
    }

    fn tokens(&self) -> Vec<String> {
        self.tokens.clone()
    }

    fn start_and_end(&self) -> [Vec<u32>; 2] {
        let [_, start, end, _] = self.special;
        [vec![start], vec![end]]
    }

    fn pad(&self) -> Option<u32> {
        Some(self.special[0])
    }
}
