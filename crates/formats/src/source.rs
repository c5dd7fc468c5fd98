//! Opening a file, through gzip where it is compressed.

use std::{
    io::{self, BufRead, BufReader, Cursor, Read},
    path::Path,
};

use flate2::bufread::MultiGzDecoder;

const BUFFER_BYTES: usize = 1 << 16;

/// The bytes of a file, uncompressed.
pub(crate) type Source<'a> = Box<dyn BufRead + 'a>;

pub(crate) fn open(path: &Path) -> io::Result<Source<'static>> {
    unpack(corefield_fabric::open_input(path)?)
}

/// Recognises gzip by its first bytes, whatever the file is called.
pub(crate) fn unpack<'a>(input: impl Read + 'a) -> io::Result<Source<'a>> {
    let (start, source) = peek(Box::new(BufReader::with_capacity(BUFFER_BYTES, input)), 2)?;
    Ok(match start[..] {
        [0x1F, 0x8B] => {
            Box::new(BufReader::with_capacity(BUFFER_BYTES, MultiGzDecoder::new(source)))
        }
        _ => source,
    })
}

/// Up to `count` first bytes, and a source that still begins with them.
pub(crate) fn peek(mut source: Source<'_>, count: u64) -> io::Result<(Vec<u8>, Source<'_>)> {
    let mut start = Vec::new();
    source.by_ref().take(count).read_to_end(&mut start)?;
    Ok((start.clone(), Box::new(Cursor::new(start).chain(source))))
}
