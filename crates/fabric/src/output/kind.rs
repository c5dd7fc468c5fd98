//! Telling what a file holds, so that an output never replaces a file of another kind.

use std::{fs::File, io::Read, path::Path};

/// How much of a file is looked at.
const START_BYTES: usize = 1 << 14;
/// The packet with which each of our Perfetto traces starts.
const TRACE_START: &[u8] = b"\x0A\x04\x50\x01\x68\x01";

/// A kind of file that corefield writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FileKind {
    /// A run record, or the stored result of a sweep's point.
    Record,
    /// An HTML page.
    Page,
    /// A Perfetto trace.
    Trace,
    /// An Epiphany executable: ELF or S-records.
    Program,
    /// A PNG, JPEG or PNM picture.
    Picture,
    /// A matrix, an array or a table of numbers.
    Numbers,
    /// A sweep's `results.csv`.
    SweepTable,
    /// A sweep's `results.parquet`.
    Parquet,
    /// A network's saved calibration.
    Calibration,
}

/// What the start of a file shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Contents {
    /// There is no regular file, or it is empty.
    Nothing,
    Ours(FileKind),
    /// A well-known format that corefield never writes.
    Foreign,
    Unknown,
}

impl FileKind {
    pub(super) fn description(self) -> &'static str {
        match self {
            Self::Record => "a run record",
            Self::Page => "an HTML page",
            Self::Trace => "a trace",
            Self::Program => "an Epiphany executable",
            Self::Picture => "a picture",
            Self::Numbers => "a matrix or an array",
            Self::SweepTable | Self::Parquet => "a sweep's table",
            Self::Calibration => "a calibration",
        }
    }

    /// The extensions that only files of this kind have.
    fn extensions(self) -> &'static [&'static str] {
        match self {
            Self::Record | Self::Calibration => &["json"],
            Self::Page => &["html", "htm"],
            Self::Trace => &["trace", "pftrace", "perfetto-trace", "perfetto"],
            Self::Program => &["elf", "srec"],
            Self::Picture => &["png", "jpg", "jpeg", "pgm", "ppm", "pnm"],
            Self::Numbers => &["csv", "tsv", "mtx", "mm", "npy", "gz"],
            Self::SweepTable => &[],
            Self::Parquet => &["parquet"],
        }
    }

    /// Whether a file of this kind may take the place of what is at `path`. Where the contents
    /// show nothing, as in a damaged file, the name decides.
    pub(super) fn may_replace(self, path: &Path) -> bool {
        let target = path.canonicalize().unwrap_or_default();
        let extension = target.extension().unwrap_or_default();
        match Contents::of_file(path) {
            Contents::Nothing => true,
            Contents::Ours(kind) => kind == self,
            Contents::Foreign => false,
            Contents::Unknown => {
                self.extensions().iter().any(|own| extension.eq_ignore_ascii_case(own))
            }
        }
    }
}

impl Contents {
    pub fn of_file(path: &Path) -> Self {
        if !path.metadata().is_ok_and(|metadata| metadata.is_file() && metadata.len() > 0) {
            return Self::Nothing;
        }
        let mut start = Vec::new();
        // A file that cannot be read shows nothing of its kind.
        let _ =
            File::open(path).and_then(|file| file.take(START_BYTES as u64).read_to_end(&mut start));
        Self::of_signature(&start).unwrap_or_else(|| Self::of_text(&start))
    }

    fn of_signature(start: &[u8]) -> Option<Self> {
        const EPIPHANY_MACHINE: &[u8] = &0x1223_u16.to_le_bytes();
        const SIGNATURES: [(&[u8], Contents); 13] = [
            (TRACE_START, Contents::Ours(FileKind::Trace)),
            (b"\x89PNG", Contents::Ours(FileKind::Picture)),
            (b"\xFF\xD8\xFF", Contents::Ours(FileKind::Picture)),
            (b"\x93NUMPY", Contents::Ours(FileKind::Numbers)),
            (b"%%MatrixMarket", Contents::Ours(FileKind::Numbers)),
            // Matrices are all that corefield compresses.
            (b"\x1F\x8B", Contents::Ours(FileKind::Numbers)),
            (b"PAR1", Contents::Ours(FileKind::Parquet)),
            (b"\x7FELF", Contents::Foreign),
            (b"PK\x03\x04", Contents::Foreign),
            (b"%PDF", Contents::Foreign),
            (b"MATLAB ", Contents::Foreign),
            (b"\x89HDF", Contents::Foreign),
            (b"#!", Contents::Foreign),
        ];
        if start.starts_with(b"\x7FELF") && start.get(18..20) == Some(EPIPHANY_MACHINE) {
            return Some(Self::Ours(FileKind::Program));
        }
        SIGNATURES.iter().find(|(signature, _)| start.starts_with(signature)).map(|entry| entry.1)
    }

    fn of_text(start: &[u8]) -> Self {
        let text = crate::decode_text(start);
        let text = text.trim_start();
        let first_line = text.lines().next().unwrap_or_default().to_lowercase();
        let kind = if text.starts_with('{') && text.contains("\"format\":") && is_record(text) {
            FileKind::Record
        } else if text.starts_with('{') && text.contains("\"kind\": \"calibration\"") {
            FileKind::Calibration
        } else if is_json(text, start.len() == START_BYTES) {
            return Self::Foreign;
        } else if first_line.starts_with("<!doctype html") || first_line.starts_with("<html") {
            FileKind::Page
        } else if first_line.starts_with("machine,") && first_line.contains(",status,") {
            FileKind::SweepTable
        } else if is_s_record(&first_line) {
            FileKind::Program
        } else if is_pnm(text) {
            FileKind::Picture
        } else if is_table_of_numbers(text) {
            FileKind::Numbers
        } else {
            return Self::Unknown;
        };
        Self::Ours(kind)
    }
}

fn is_record(json: &str) -> bool {
    ["\"machine\":", "\"findings\":", "\"command\":"].iter().any(|key| json.contains(key))
}

/// Whether `text` is a JSON object or array with something in it, or the start of a long one.
fn is_json(text: &str, is_cut_short: bool) -> bool {
    let parsed = || serde_json::from_str::<serde::de::IgnoredAny>(text);
    text.starts_with(['{', '['])
        && text.trim_end().len() > "{}".len()
        && parsed().map_or_else(|error| is_cut_short && error.is_eof(), |_| true)
}

fn is_s_record(line: &str) -> bool {
    let digits = line.trim_end().strip_prefix('s').unwrap_or_default();
    digits.len() >= 9 && digits.bytes().all(|digit| digit.is_ascii_hexdigit())
}

fn is_pnm(text: &str) -> bool {
    let mut words = text.split_whitespace();
    let is_magic = |word: &str| matches!(word.as_bytes(), [b'P', b'1'..=b'6']);
    words.next().is_some_and(is_magic)
        && words.next().is_some_and(|word| word.starts_with('#') || word.parse::<u32>().is_ok())
}

/// Whether a quarter of the cells are numbers, as in one row with a label under a header.
fn is_table_of_numbers(text: &str) -> bool {
    let cells = text.split([',', ';', '\t', '\n']).filter(|cell| !cell.trim().is_empty());
    let is_numeric = |cell: &&str| cell.split_whitespace().all(|word| word.parse::<f64>().is_ok());
    let numbers = cells.clone().filter(is_numeric).count();
    numbers > 0 && 4 * numbers >= cells.count()
}

#[cfg(test)]
mod tests {
    use super::{FileKind::*, *};

    #[test]
    fn the_contents_decide_and_otherwise_the_name() {
        let folder = tempfile::tempdir().unwrap();
        let long_list = format!("[{}1]", "1, ".repeat(START_BYTES));
        for (name, contents, kind, expected) in [
            ("b.s", "start: mov r0, #0\n", Trace, false),
            ("b.s", "", Trace, true),
            ("old", "{\n  \"format\": 1,\n  \"machine\": \"e16\"", Record, true),
            ("damaged.json", "{\"form", Record, true),
            ("package.json", "{\"name\": \"mine\"}", Record, false),
            ("data.json", &long_list, Record, false),
            ("run.json", "<!doctype html>", Record, false),
            ("old", "\u{FEFF}<!DOCTYPE html>", Page, true),
            ("old", "S0030000FC\r\n", Program, true),
            ("build.elf", "#!/bin/sh\n", Program, false),
            ("old.png", "P2\n# grey\n2 2", Picture, true),
            ("notes.txt", "Solve it twice, then compare.\n", Numbers, false),
            ("x.txt", "\tx\nnode 1\t0.5\n", Numbers, true),
            ("results.csv", "4,1\n1,3\n", SweepTable, false),
            ("results.csv", "machine,clock_mhz,status,pareto\n", SweepTable, true),
        ] {
            let path = folder.path().join(name);
            std::fs::write(&path, contents).unwrap();
            assert_eq!(kind.may_replace(&path), expected, "{name}: {contents:.40}");
        }
    }
}
