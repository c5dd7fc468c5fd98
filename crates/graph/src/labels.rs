//! The true class of each input in a folder.

use std::{collections::HashMap, io::Read, path::Path};

use corefield_fabric::{decode_text, open_input};

use crate::{
    Error, Folder,
    error::{Checked, printable, require},
};

const MAX_FILE_BYTES: u64 = 64 << 20;

impl Folder {
    /// The class of each input, from a file with a line `NAME,CLASS` or `NAME CLASS` for each.
    pub fn read_labels(&self, path: &Path) -> Result<Vec<usize>, Error> {
        self.labels(path).map_err(|problem| Error::at(path.display(), problem))
    }

    fn labels(&self, path: &Path) -> Checked<Vec<usize>> {
        let mut bytes = Vec::new();
        let read =
            open_input(path).and_then(|file| file.take(MAX_FILE_BYTES).read_to_end(&mut bytes));
        read.map_err(|cause| format!("cannot read it: {cause}"))?;
        require!((bytes.len() as u64) < MAX_FILE_BYTES, "a file of labels is at most 64 MiB");
        let text = decode_text(&bytes);
        let classes = parse(&text)?;
        let class = |index: usize| {
            let names = [self.name(index), self.short_name(index)];
            let found = names.iter().find_map(|name| classes.get(name)).copied();
            found.ok_or_else(|| {
                format!("no line gives the class of `{}`, as NAME,CLASS", printable(names[0]))
            })
        };
        (0..self.len()).map(class).collect()
    }
}

/// A table that has been through floating point spells 3 as `3.0` or `3e0`.
fn whole_number(text: &str) -> Option<usize> {
    let number: f64 = text.parse().ok()?;
    (number >= 0.0 && number.fract() == 0.0).then_some(number as usize)
}

fn parse(text: &str) -> Checked<HashMap<&str, usize>> {
    let is_padding = |letter: char| letter.is_whitespace() || ",;\"".contains(letter);
    let lines =
        (1..).zip(text.lines()).map(|(number, line)| (number, line.trim_matches(is_padding)));
    let mut classes = HashMap::new();
    for (number, line) in lines.filter(|(_, line)| !line.is_empty()) {
        let parts = line.rsplit_once(is_padding);
        match parts.and_then(|(name, class)| Some((name, whole_number(class)?))) {
            Some((name, class)) => {
                let name = name.trim_matches(is_padding).trim_start_matches("./");
                let earlier = classes.insert(name, class).unwrap_or(class);
                require!(earlier == class, "line {number}: `{}` has two classes", printable(name));
            }
            // Headings may come first.
            None => require!(
                classes.is_empty(),
                "line {number}: expected an input's name and then the number of its class"
            ),
        }
    }
    Ok(classes)
}
