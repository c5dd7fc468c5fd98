//! The lines of a text file, one at a time, however the file was saved.

use std::io::{BufRead, BufReader};

use encoding_rs::UTF_8;
use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::{error::Fault, source::Source};

/// Room for a row of ten million numbers.
const MAX_LINE_BYTES: usize = 1 << 28;

/// Reads UTF-8, or UTF-16 with a byte-order mark, with LF, CRLF or CR line ends.
pub(crate) struct Lines<'a> {
    source: Source<'a>,
    text: String,
    number: usize,
    after_carriage_return: bool,
    repeat: bool,
}

impl<'a> Lines<'a> {
    pub fn new(source: Source<'a>) -> Self {
        let decoded =
            DecodeReaderBytesBuilder::new().encoding(Some(UTF_8)).bom_override(true).build(source);
        let (source, text) = (Box::new(BufReader::with_capacity(1 << 16, decoded)), String::new());
        Self { source, text, number: 0, after_carriage_return: false, repeat: false }
    }

    /// The number and the text of the next line that is not blank.
    pub fn next(&mut self) -> Result<Option<(usize, &str)>, Fault> {
        if !std::mem::take(&mut self.repeat) {
            loop {
                if !self.read_line()? {
                    return Ok(None);
                }
                if !self.content().trim_start().is_empty() {
                    break;
                }
            }
        }
        Ok(Some((self.number, self.content())))
    }

    /// Makes [`Self::next`] give its last line again.
    pub fn put_back(&mut self) {
        self.repeat = true;
    }

    /// The number of the last line read.
    pub fn number(&self) -> usize {
        self.number
    }

    /// The line without the U+FEFF that joining two files leaves, or DOS's end-of-file character.
    fn content(&self) -> &str {
        self.text.trim_start_matches('\u{FEFF}').trim_end_matches('\u{1A}')
    }

    fn read_line(&mut self) -> Result<bool, Fault> {
        let mut bytes = std::mem::take(&mut self.text).into_bytes();
        bytes.clear();
        loop {
            let buffer = self.source.fill_buf()?;
            if buffer.is_empty() && bytes.is_empty() {
                return Ok(false);
            }
            if std::mem::take(&mut self.after_carriage_return) && buffer.starts_with(b"\n") {
                self.source.consume(1);
                continue;
            }
            let end = memchr::memchr2(b'\n', b'\r', buffer);
            let length = end.unwrap_or(buffer.len());
            bytes.extend_from_slice(&buffer[..length]);
            self.after_carriage_return = end.is_some_and(|end| buffer[end] == b'\r');
            self.source.consume(length + usize::from(end.is_some()));
            if bytes.len() > MAX_LINE_BYTES {
                return Err(Fault::at(self.number + 1, "the line is longer than 256 MiB"));
            }
            if end.is_some() || length == 0 {
                break;
            }
        }
        self.number += 1;
        self.text = String::from_utf8(bytes).expect("the decoder gives UTF-8");
        Ok(true)
    }
}
