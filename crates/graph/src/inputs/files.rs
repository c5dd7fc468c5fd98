//! Inputs and calibration samples in files.

use std::{
    collections::{BTreeMap, HashMap},
    fs,
    path::{Path, PathBuf},
};

use corefield_formats::npy::{self, Array};

use super::{Tensors, pictures};
use crate::{
    Error, Settings,
    digest::Digest,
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

/// One set of inputs in files, not yet read.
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
        arrays.extend(self.arrays(model, settings)?);
        model
            .bind(arrays, settings)
            .map_err(|problem| format!("{}: {problem}", self.path.display()))
    }

    fn arrays(&self, model: &Model, settings: &Settings) -> Checked<BTreeMap<String, Array>> {
        let read = |(name, path): &(String, PathBuf)| {
            let input =
                model.input_named(name).map_err(|why| format!("{}: {why}", path.display()))?;
            Ok((name.clone(), model.read_file(input, path, settings)?))
        };
        self.files.iter().map(read).collect()
    }

    /// Adds what its files hold to `digest`.
    pub fn digest(&self, digest: &mut Digest) -> Checked<()> {
        digest.spelled(self.files.len());
        self.files.iter().try_for_each(|(name, path)| {
            digest.spelled((name, path.extension()));
            digest.file(path).map_err(|cause| format!("cannot read {}: {cause}", path.display()))
        })
    }
}

/// The inputs in a folder, which is laid out as one of calibration samples is.
pub struct Folder {
    path: PathBuf,
    samples: Vec<Sample>,
    /// For each, its name and its short name.
    names: Vec<[String; 2]>,
}

impl Folder {
    /// Finds the inputs, in order of name, but reads none.
    pub fn open(model: &Model, path: &Path) -> Result<Self, Error> {
        let samples = samples(model, path, "to run").map_err(Error::new)?;
        let name = |sample: &Sample| {
            let own = sample.path.strip_prefix(path).unwrap_or(&sample.path);
            let stem = input_stem(own).filter(|_| !sample.path.is_dir());
            let short = stem.map_or(own.to_owned(), |stem| own.with_file_name(stem));
            // The folder itself may be the one input of a model that takes several files.
            let spell = |name: &Path| Some(name.display().to_string()).filter(|it| !it.is_empty());
            [own, &short].map(|name| spell(name).unwrap_or_else(|| ".".to_owned()))
        };
        let mut names: Vec<[String; 2]> = samples.iter().map(name).collect();
        let mut uses: HashMap<String, usize> = HashMap::new();
        for [name, short] in &names {
            *uses.entry(short.clone()).or_default() += 1;
            *uses.entry(name.clone()).or_default() += usize::from(name != short);
        }
        for [name, short] in names.iter_mut().filter(|[_, short]| uses[short] > 1) {
            short.clone_from(name);
        }
        Ok(Self { path: path.to_owned(), samples, names })
    }

    /// The folder that the `--input` `arguments` name, if they name one.
    pub fn named_by(model: &Model, arguments: &[String]) -> Result<Option<Self>, Error> {
        let named = |argument: &String| {
            let whole = Some(argument.as_str()).filter(|path| Path::new(path).is_dir());
            let after_name = || model.only_input().and(model.split_argument(argument).ok());
            let path = PathBuf::from(whole.or_else(|| Some(after_name()?.1))?);
            path.is_dir().then_some(path)
        };
        match arguments.iter().find_map(named) {
            Some(path) if arguments.len() > 1 => {
                Err(Error::at(path.display(), "a folder must be the only --input"))
            }
            path => path.map(|path| Self::open(model, &path)).transpose(),
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn len(&self) -> usize {
        self.samples.len()
    }

    /// The path of an input's file or subfolder within the folder.
    pub fn name(&self, index: usize) -> &str {
        &self.names[index][0]
    }

    /// The same without a file's ending, unless another input would then have that name too.
    pub fn short_name(&self, index: usize) -> &str {
        &self.names[index][1]
    }

    pub fn read(
        &self,
        index: usize,
        model: &Model,
        settings: &Settings,
    ) -> Result<BTreeMap<String, Array>, Error> {
        self.samples[index].arrays(model, settings).map_err(Error::new)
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
/// several, each subfolder, whose files are named after the inputs. A message says that they
/// were wanted for `purpose`.
pub(crate) fn samples(model: &Model, folder: &Path, purpose: &str) -> Checked<Vec<Sample>> {
    let mut groups = vec![(folder.to_owned(), entries(folder)?)];
    for subfolder in groups[0].1.clone().into_iter().filter(|path| path.is_dir()) {
        groups.push((subfolder.clone(), entries(&subfolder)?));
    }
    let mut samples = Vec::new();
    for (path, paths) in groups {
        let named = |path: PathBuf| Some((input_stem(&path)?, path));
        let files: Vec<_> = paths.into_iter().filter_map(named).collect();
        let input_of =
            |stem: &str| model.inputs.iter().find(|input| input.name.replace('/', "_") == stem);
        // A model that needs only one input may have others with defaults.
        let is_one_set = files.len() > 1 && files.iter().all(|(stem, _)| input_of(stem).is_some());
        if let Some(input) = model.only_input().filter(|_| !is_one_set) {
            let sample =
                |path: PathBuf| Sample { files: vec![(input.name.clone(), path.clone())], path };
            samples.extend(files.into_iter().map(|(_, path)| sample(path)));
            continue;
        }
        let name_of = |stem: String| input_of(&stem).map_or(stem, |input| input.name.clone());
        let files: Vec<_> = files.into_iter().map(|(stem, path)| (name_of(stem), path)).collect();
        samples.extend((!files.is_empty()).then_some(Sample { path, files }));
    }
    require!(
        !samples.is_empty(),
        "{} holds no .npy files or pictures {purpose}; {}",
        folder.display(),
        model.expected()
    );
    Ok(samples)
}
