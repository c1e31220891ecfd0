//! A `tokenizer.json`, through Hugging Face's library.

use tokenizers::EncodeOptions;

use super::Tokenizer;

pub(super) fn parse(text: &str) -> Result<impl Tokenizer + use<>, String> {
    tokenizers::from_str(text).map_err(|error| {
        format!(
            "it cannot be read as a tokenizer.json ({error}); save one with the `tokenizers` \
             package, or with `save_pretrained` of a fast tokenizer"
        )
    })
}

impl Tokenizer for tokenizers::Tokenizer {
    fn encode(&self, text: &str, ids: &mut Vec<u32>) -> Result<(), String> {
        // The field decides the length, whatever the file says.
        let options = EncodeOptions::no_specials().without_padding().without_truncation();
        let mut tokens = Vec::with_capacity(text.len() / 3);
        self.encode_into(text, &options, &mut tokens).map_err(|error| error.to_string())?;
        ids.extend(tokens.into_iter().map(u32::from));
        Ok(())
    }

    fn id(&self, token: &str) -> Option<u32> {
        self.token_to_id(token)
    }

    fn tokens(&self) -> Vec<String> {
        let ids = 0..self.get_vocab_size(true) as u32;
        ids.map(|id| self.id_to_token(id).unwrap_or_default()).collect()
    }

    fn start_and_end(&self) -> [Vec<u32>; 2] {
        let template = self.get_post_processor().single();
        [&template.prefix, &template.suffix].map(|run| run.iter().map(|it| it.0.into()).collect())
    }

    fn pad(&self) -> Option<u32> {
        let by_name = || ["<pad>", "[PAD]"].into_iter().find_map(|name| self.token_to_id(name));
        self.get_padding().map(|padding| padding.pad_id).or_else(by_name)
    }
}
