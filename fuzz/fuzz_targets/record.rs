//! Run records, as `corefield report` reads them, and files of suppressions.
#![no_main]

use std::path::Path;

use corefield_observe::check::Suppressions;
use corefield_report::{comparison, page, parse_record};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let text = String::from_utf8_lossy(bytes);
    let _ = Suppressions::parse(Path::new("fuzz.txt"), &text);
    if let Ok(record) = parse_record("fuzz.json", &text) {
        let _ = page("one", &record);
        let _ = comparison([("one", &record), ("other", &record)]);
    }
});
