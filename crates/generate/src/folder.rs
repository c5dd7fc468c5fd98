//! A language model's folder, as Optimum and onnxruntime-genai's builder write it.

use std::{
    fs,
    io::Read,
    path::{Path, PathBuf},
};

use corefield_fabric::{decode_text, open_input};
use corefield_network::Error;
use serde_json::Value;
use tokenizers::Tokenizer;

const MAX_JSON_BYTES: u64 = 256 << 20;
/// The limit on the context of every model.
const MAX_CONTEXT: usize = 1 << 20;
/// Where two of these give one fact, the earlier is believed.
const CONFIGS: [&str; 3] = ["genai_config.json", "generation_config.json", "config.json"];
/// Optimum's names for a decoder with a cache, in the folder or in `onnx/`.
const USUAL_MODELS: [&str; 2] = ["decoder_model_merged.onnx", "model.onnx"];
const EXPECTED: &str = "expected a folder from `optimum-cli export onnx --task \
                        text-generation-with-past` or from onnxruntime-genai's builder";

/// All that a folder says, apart from the network itself.
pub(crate) struct Folder {
    pub model: PathBuf,
    pub tokenizer: Tokenizer,
    /// The most tokens that the model can read.
    pub context: usize,
    /// The token that starts a text.
    pub start: Option<u32>,
    /// The tokens that end one.
    pub ends: Vec<u32>,
    pub key_value_heads: Option<usize>,
    pub head_size: Option<usize>,
}

impl Folder {
    /// Reads the folder at `path`. `model` names its ONNX file, where that is not the usual one.
    pub fn read(path: &Path, model: Option<&Path>) -> Result<Self, Error> {
        let refuse = |problem: &dyn std::fmt::Display| Error::at(path.display(), problem);
        if !fs::metadata(path).map_err(|error| refuse(&error))?.is_dir() {
            return Err(refuse(&format_args!("it is not a folder; {EXPECTED}")));
        }
        let file = path.join("tokenizer.json");
        if !file.exists() {
            return Err(refuse(&format_args!("it has no tokenizer.json; {EXPECTED}")));
        }
        let tokenizer = tokenizers::from_str(&read_text(&file)?).map_err(|cause| {
            Error::at(
                file.display(),
                format_args!("it is not a tokenizer that can be used: {cause}"),
            )
        })?;

        let configs = Configs::read(path)?;
        if configs.find(&["/is_encoder_decoder"]) == Some(&Value::Bool(true)) {
            return Err(refuse(&"the model has an encoder; expected a decoder alone, as GPT-2 is"));
        }
        let named = configs.find(&["/model/decoder/filename"]).and_then(Value::as_str);
        let model = match (model, named.map(Path::new)) {
            (Some(name), _) => path.join(name),
            (None, Some(name)) if name.file_name() == Some(name.as_os_str()) => path.join(name),
            (None, Some(_)) => return Err(refuse(&"genai_config.json names a model outside it")),
            (None, None) => usual_model(path).map_err(|problem| refuse(&problem))?,
        };

        let heads = configs.size(&["/num_attention_heads", "/n_head", "/num_heads"]);
        let width = configs.size(&["/hidden_size", "/n_embd", "/d_model"]);
        let lengths =
            ["/model/context_length", "/max_position_embeddings", "/n_positions", "/max_seq_len"];
        Ok(Self {
            model,
            tokenizer,
            context: configs.size(&lengths).map_or(MAX_CONTEXT, |own| own.min(MAX_CONTEXT)),
            start: configs.tokens(&["/model/bos_token_id", "/bos_token_id"]).first().copied(),
            ends: configs.tokens(&["/model/eos_token_id", "/eos_token_id"]),
            key_value_heads: configs
                .size(&["/model/decoder/num_key_value_heads", "/num_key_value_heads"])
                .or(heads),
            head_size: configs
                .size(&["/model/decoder/head_size", "/head_dim"])
                .or(width.zip(heads).map(|(width, heads)| width / heads)),
        })
    }
}

/// Those of [`CONFIGS`] that a folder has.
struct Configs(Vec<Value>);

impl Configs {
    fn read(folder: &Path) -> Result<Self, Error> {
        let parse = |path: PathBuf| {
            serde_json::from_str(&read_text(&path)?)
                .map_err(|cause| Error::at(path.display(), format_args!("it is not JSON: {cause}")))
        };
        let paths = CONFIGS.iter().map(|name| folder.join(name)).filter(|path| path.exists());
        paths.map(parse).collect::<Result<_, _>>().map(Self)
    }

    /// The first value at any of these JSON pointers. Families of models spell one fact in many ways.
    fn find(&self, pointers: &[&str]) -> Option<&Value> {
        let configs = self.0.iter();
        let values = configs.flat_map(|config| pointers.iter().filter_map(|at| config.pointer(at)));
        values.into_iter().find(|value| !value.is_null())
    }

    fn size(&self, pointers: &[&str]) -> Option<usize> {
        self.find(pointers)?.as_u64()?.try_into().ok().filter(|&size| size > 0)
    }

    /// One token, or a list of them.
    fn tokens(&self, pointers: &[&str]) -> Vec<u32> {
        let Some(value) = self.find(pointers) else { return Vec::new() };
        let values = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        values.iter().filter_map(|value| value.as_u64()?.try_into().ok()).collect()
    }
}

/// The ONNX file with one of the usual names, or else the only one.
fn usual_model(folder: &Path) -> Result<PathBuf, String> {
    let entries = [folder.to_owned(), folder.join("onnx")].into_iter().flat_map(fs::read_dir);
    let paths = entries.flatten().flatten().map(|entry| entry.path());
    let mut models = Vec::from_iter(paths.filter(|path| path.extension() == Some("onnx".as_ref())));
    models.sort();
    let usual =
        USUAL_MODELS.iter().find_map(|name| models.iter().find(|path| path.ends_with(name)));
    match (usual, models.as_slice()) {
        (Some(model), _) | (None, [model]) => Ok(model.clone()),
        (None, []) => Err(format!("it has no .onnx file; {EXPECTED}")),
        (None, _) => {
            let names = models.iter().flat_map(|path| path.strip_prefix(folder));
            let names = Vec::from_iter(names.map(|name| name.display().to_string())).join(", ");
            Err(format!("it has several models; choose one with --onnx: {names}"))
        }
    }
}

fn read_text(path: &Path) -> Result<String, Error> {
    let mut bytes = Vec::new();
    let read =
        open_input(path).and_then(|file| file.take(MAX_JSON_BYTES + 1).read_to_end(&mut bytes));
    if read.map_err(|error| Error::at(path.display(), error))? as u64 > MAX_JSON_BYTES {
        return Err(Error::at(path.display(), "it is over the limit of 256 MiB"));
    }
    Ok(decode_text(&bytes))
}
