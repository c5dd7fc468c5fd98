//! Splits LLVM's text into tokens.

use rustc_hash::FxHashMap;

use super::{Module, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Token<'a> {
    /// A keyword or a number.
    Word(&'a str),
    /// `%name`.
    Local(&'a str),
    /// `@name`.
    Global(&'a str),
    /// `!name`, where the name may be empty.
    Metadata(&'a str),
    /// What stands between two quotation marks, with its escapes.
    Text(&'a str),
    Mark(u8),
    End,
}

/// Takes the first token off `text`.
pub(super) fn take<'a>(text: &mut &'a str) -> Token<'a> {
    fn is_in_word(byte: u8) -> bool {
        byte.is_ascii_alphanumeric() || b"_.-+$#".contains(&byte) || !byte.is_ascii()
    }
    fn name<'a>(text: &mut &'a str, from: &'a str) -> &'a str {
        let name;
        (name, *text) = match from.strip_prefix('"') {
            Some(quoted) => quoted.split_once('"').unwrap_or((quoted, "")),
            None => from.split_at(from.bytes().take_while(|&byte| is_in_word(byte)).count()),
        };
        name
    }
    let start = text.trim_ascii_start();
    match start.as_bytes().first() {
        None | Some(b';') => Token::End,
        Some(b'%') => Token::Local(name(text, &start[1..])),
        // `\01` marks a name that an asm label gave.
        Some(b'@') => Token::Global(name(text, &start[1..]).trim_start_matches("\\01")),
        Some(b'!') => Token::Metadata(name(text, &start[1..])),
        Some(b'"') => Token::Text(name(text, start)),
        Some(&byte) if is_in_word(byte) => Token::Word(name(text, start)),
        Some(&byte) => {
            *text = &start[1..];
            Token::Mark(byte)
        }
    }
}

/// The bytes of a [`Token::Text`].
pub(super) fn unescape(text: &str) -> Vec<u8> {
    let (mut bytes, mut rest) = (Vec::with_capacity(text.len()), text);
    while let Some((plain, after)) = rest.split_once('\\') {
        bytes.extend(plain.bytes());
        let code = after.get(..2).and_then(|digits| u8::from_str_radix(digits, 16).ok());
        bytes.push(code.unwrap_or(b'\\'));
        rest = after.get(if code.is_some() { 2 } else { 1 }..).unwrap_or("");
    }
    bytes.extend(rest.bytes());
    bytes
}

/// A place in a module's text, with one token of lookahead.
pub(super) struct Parser<'a> {
    pub module: &'a Module,
    pub token: Token<'a>,
    /// The text after `token`.
    pub rest: &'a str,
    /// The number of each value and label of the function that is being read.
    pub locals: FxHashMap<&'a str, usize>,
}

impl<'a> Parser<'a> {
    pub fn new(module: &'a Module, mut rest: &'a str) -> Self {
        Self { module, token: take(&mut rest), rest, locals: FxHashMap::default() }
    }

    /// Goes on at other text of the same function.
    pub fn restart(&mut self, text: &'a str) {
        self.rest = text;
        self.advance();
    }

    /// Moves on, and returns the token that was passed.
    pub fn advance(&mut self) -> Token<'a> {
        std::mem::replace(&mut self.token, take(&mut self.rest))
    }

    pub fn second(&self) -> Token<'a> {
        take(&mut { self.rest })
    }

    pub fn local(&mut self, name: &'a str) -> usize {
        let next = self.locals.len();
        *self.locals.entry(name).or_insert(next)
    }

    pub fn unexpected<T>(&self) -> Result<T> {
        let (token, rest) = (self.token, self.rest.lines().next().unwrap_or(""));
        Err(format!("corefield cannot read clang's output at {token:?} before `{rest:.60}`"))
    }

    pub fn eat(&mut self, token: Token) -> bool {
        let is_there = self.token == token;
        if is_there {
            self.advance();
        }
        is_there
    }

    pub fn mark(&mut self, mark: u8) -> bool {
        self.eat(Token::Mark(mark))
    }

    pub fn keyword(&mut self, word: &str) -> bool {
        self.eat(Token::Word(word))
    }

    pub fn expect(&mut self, mark: u8) -> Result<()> {
        if self.mark(mark) { Ok(()) } else { self.unexpected() }
    }

    pub fn word(&mut self) -> Result<&'a str> {
        let Token::Word(word) = self.token else { return self.unexpected() };
        self.advance();
        Ok(word)
    }

    pub fn number<T: std::str::FromStr>(&mut self) -> Result<T> {
        self.word()?.parse().or_else(|_| self.unexpected())
    }

    /// Items with commas between them, up to and including the mark `close`.
    pub fn list<T>(
        &mut self,
        close: u8,
        mut item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut items = Vec::new();
        while !self.mark(close) {
            items.push(item(self)?);
            self.mark(b',');
        }
        Ok(items)
    }

    /// Passes a keyword or an attribute, with its operands.
    pub fn skip_attribute(&mut self) -> Result<()> {
        if let Token::Word("align" | "cc") = self.advance() {
            self.advance();
        }
        let mut depth = u32::from(self.mark(b'('));
        while depth > 0 {
            match self.advance() {
                Token::Mark(b'(') => depth += 1,
                Token::Mark(b')') => depth -= 1,
                Token::End => return self.unexpected(),
                _ => {}
            }
        }
        Ok(())
    }

    /// The token after the next `key`, if the text has one. This does not move the parser.
    pub fn find(&self, key: Token) -> Option<Token<'a>> {
        let (mut token, mut rest) = (self.token, self.rest);
        while token != key {
            if token == Token::End {
                return None;
            }
            token = take(&mut rest);
        }
        Some(take(&mut rest))
    }

    /// The number of the metadata node that is attached further on under that name.
    pub fn attachment(&self, name: &str) -> Option<u32> {
        match self.find(Token::Metadata(name))? {
            Token::Metadata(number) => number.parse().ok(),
            _ => None,
        }
    }

    /// The alignment that is given further on.
    pub fn alignment(&self) -> Option<u32> {
        match self.find(Token::Word("align"))? {
            Token::Word(number) => number.parse().ok(),
            _ => None,
        }
    }
}
