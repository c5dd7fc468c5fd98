//! Between text and tokens.

use corefield_network::Error;
use tokenizers::{DecodeOptions, EncodeOptions, Override, Tokenizer};

use crate::{Options, folder::Folder};

fn failure(cause: tokenizers::Error) -> Error {
    Error::at("tokenizer.json", cause)
}

/// The prompt's tokens, if the model's context has room for them and for those that are wanted.
pub(crate) fn prompt(folder: &Folder, options: &Options) -> Result<Vec<u32>, Error> {
    // A tokenizer's file may ask for either, and both would change the prompt unseen.
    let mut whole = EncodeOptions::default();
    (whole.padding, whole.truncation) = (Override::Off, Override::Off);
    let mut tokens = Vec::new();
    folder.tokenizer.encode_into(&options.prompt, &whole, &mut tokens).map_err(failure)?;
    let mut tokens = Vec::from_iter(tokens.into_iter().map(u32::from));
    if tokens.is_empty() {
        let problem = "the prompt is empty, and the model names no token that starts a text";
        tokens.push(folder.start.ok_or(Error::new(problem))?);
    }
    let (length, context) = (tokens.len(), folder.context);
    let refuse = |advice: &str| {
        let sizes =
            format!("the prompt has {length} tokens, and the model's context holds {context}");
        Err(Error::at(folder.model.display(), format_args!("{sizes}; {advice}")))
    };
    // The last token is never read, so it needs no place.
    match (context + 1).saturating_sub(length) {
        0 => refuse("shorten the prompt"),
        room if room < options.tokens => refuse(&format!("--tokens can be {room} at most")),
        _ => Ok(tokens),
    }
}

/// Turns the tokens after a prompt into text, as they come.
///
/// The library's own stream fails if a model follows good bytes with bad ones, and repeats a prompt
/// that ends in U+FFFD.
pub(crate) struct TextStream<'a> {
    tokenizer: &'a Tokenizer,
    /// The tokens of the last piece of text, which decide whether the next starts with a space.
    shown: Vec<u32>,
    /// The tokens that have given no text yet, since they end inside a character.
    pending: Vec<u32>,
}

impl<'a> TextStream<'a> {
    pub fn new(tokenizer: &'a Tokenizer, prompt: &[u32]) -> Self {
        Self { tokenizer, shown: prompt.to_vec(), pending: Vec::new() }
    }

    /// The text that `token` completes. After the last token, that includes any broken character.
    pub fn push(&mut self, token: u32, is_last: bool) -> Result<String, Error> {
        let tokenizer = self.tokenizer;
        let decode =
            |ids: &[u32]| tokenizer.decode(ids, &DecodeOptions::default()).map_err(failure);
        self.pending.push(token);
        let both = decode(&[&self.shown[..], &self.pending].concat())?;
        let text = match both.strip_prefix(&decode(&self.shown)?) {
            Some(text) => text.to_owned(),
            None => decode(&self.pending)?,
        };
        if !is_last && (text.is_empty() || text.ends_with(char::REPLACEMENT_CHARACTER)) {
            return Ok(String::new());
        }
        self.shown = std::mem::take(&mut self.pending);
        Ok(text)
    }
}
