//! Inputs and calibration samples in files.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use corefield_formats::npy::{self, Array};

use super::{Tensors, pictures};
use crate::{
    Error, Settings,
    error::{Checked, printable, require},
    onnx::{Input, Model},
};

const PICTURE_ENDINGS: [&str; 7] = [".png", ".jpg", ".jpeg", ".pbm", ".pgm", ".ppm", ".pnm"];
const ARRAY_ENDINGS: [&str; 2] = [".npy", ".npy.gz"];

/// The file's name without whichever of `endings` it has, in any case.
fn stem(path: &Path, endings: &[&str]) -> Option<String> {
    let name = path.file_name()?.to_string_lossy();
    let ending = endings.iter().find(|ending| name.to_ascii_lowercase().ends_with(**ending))?;
    Some(name[..name.len() - ending.len()].to_owned())
}

fn input_stem(path: &Path) -> Option<String> {
    stem(path, &ARRAY_ENDINGS).or_else(|| stem(path, &PICTURE_ENDINGS))
}

impl Model {
    /// Reads the files that `arguments` name, each as `NAME=FILE`. A model with one input takes a
    /// bare `FILE` too.
    ///
    /// A file is a `.npy` array, or a PNG, JPEG or PNM picture, which is fitted to the input.
    pub fn read_inputs(
        &self,
        arguments: &[String],
        settings: &Settings,
    ) -> Result<BTreeMap<String, Array>, Error> {
        let mut arrays = BTreeMap::new();
        for argument in arguments {
            let (input, path) = self.split_argument(argument).map_err(Error::new)?;
            let array = self.read_file(input, Path::new(path), settings).map_err(Error::new)?;
            if arrays.insert(input.name.clone(), array).is_some() {
                return Err(Error::new(format!(
                    "input `{}` is given twice",
                    printable(&input.name)
                )));
            }
        }
        Ok(arrays)
    }

    /// Both names and paths may hold `=`, so the model's own names are tried first.
    fn split_argument<'a>(&self, argument: &'a str) -> Checked<(&Input, &'a str)> {
        let named = |input| {
            Some((input, argument.strip_prefix(&(input as &Input).name)?.strip_prefix('=')?))
        };
        if let Some(found) = self.inputs.iter().filter_map(named).min_by_key(|(_, path)| path.len())
        {
            return Ok(found);
        }
        match (argument.split_once('='), self.only_input()) {
            (Some((name, path)), _) if !Path::new(argument).exists() => {
                Ok((self.input_named(name)?, path))
            }
            (_, Some(input)) => Ok((input, argument)),
            _ => Err(format!("`--input {argument}` must be NAME=FILE; {}", self.expected())),
        }
    }

    fn only_input(&self) -> Option<&Input> {
        let mut inputs = self.required_inputs();
        inputs.next().filter(|_| inputs.next().is_none())
    }

    fn read_file(&self, input: &Input, path: &Path, settings: &Settings) -> Checked<Array> {
        if stem(path, &PICTURE_ENDINGS).is_none() {
            return npy::read(path).map_err(|error| error.to_string());
        }
        pictures::read(path, input, &self.bindings(settings)?, settings)
    }
}

/// One set of inputs to calibrate on, not yet read.
pub(crate) struct Sample {
    pub path: PathBuf,
    /// By input name.
    files: Vec<(String, PathBuf)>,
}

impl Sample {
    /// Reads the sample. Inputs that have a default, or that are `parameters`, are taken from
    /// `actual` unless the sample has them.
    pub fn read(
        &self,
        model: &Model,
        actual: &Tensors,
        parameters: &[String],
        settings: &Settings,
    ) -> Checked<Tensors> {
        let mut arrays = BTreeMap::new();
        for (name, tensor) in actual {
            if parameters.contains(name) || model.initializers.contains_key(name) {
                arrays.insert(name.clone(), super::to_array(tensor));
            }
        }
        for (name, path) in &self.files {
            arrays.insert(name.clone(), model.read_file(model.input_named(name)?, path, settings)?);
        }
        model
            .bind(arrays, settings)
            .map_err(|problem| format!("{}: {problem}", self.path.display()))
    }
}

/// The visible entries of `folder`, in order of name.
fn entries(folder: &Path) -> Checked<Vec<PathBuf>> {
    let unreadable = |cause| format!("cannot read the folder {}: {cause}", folder.display());
    let entries = fs::read_dir(folder).map_err(unreadable)?.collect::<Result<Vec<_>, _>>();
    let visible = |entry: &&fs::DirEntry| !entry.file_name().to_string_lossy().starts_with('.');
    let mut paths: Vec<PathBuf> =
        entries.map_err(unreadable)?.iter().filter(visible).map(|e| e.path()).collect();
    paths.sort();
    Ok(paths)
}

/// The samples in `folder`: for a model with one input, each file, in subfolders too; for one with
/// several, each subfolder, whose files are named after the inputs.
pub(crate) fn samples(model: &Model, folder: &Path) -> Checked<Vec<Sample>> {
    let mut groups = vec![(folder.to_owned(), entries(folder)?)];
    for subfolder in groups[0].1.clone().into_iter().filter(|path| path.is_dir()) {
        groups.push((subfolder.clone(), entries(&subfolder)?));
    }
    let mut samples = Vec::new();
    for (path, paths) in groups {
        let files = paths.into_iter().filter_map(|path| Some((input_stem(&path)?, path)));
        if let Some(input) = model.only_input() {
            let sample =
                |path: PathBuf| Sample { files: vec![(input.name.clone(), path.clone())], path };
            samples.extend(files.map(|(_, path)| sample(path)));
            continue;
        }
        let name_of = |stem: String| {
            let input = model.inputs.iter().find(|input| input.name.replace('/', "_") == stem);
            input.map_or(stem, |input| input.name.clone())
        };
        let files: Vec<_> = files.map(|(stem, path)| (name_of(stem), path)).collect();
        samples.extend((!files.is_empty()).then_some(Sample { path, files }));
    }
    require!(
        !samples.is_empty(),
        "{} holds no .npy files or pictures to calibrate on; {}",
        folder.display(),
        model.expected()
    );
    Ok(samples)
}
