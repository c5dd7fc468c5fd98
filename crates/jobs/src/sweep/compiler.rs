//! Asks the SDK's compiler which of the user's files it reads, so that they are in a point's key.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use corefield_fabric::interrupt::Scratch;
use corefield_sdk::Sdk;
use corefield_sweep::Compilation;

use crate::{
    flags::split_flags,
    run::compile::{self, execute},
};

/// Options that lead neither the assembler nor the linker to a file.
const PLAIN_OPTIONS: [&str; 9] = ["-D", "-U", "-I", "-O", "-f", "-g", "-m", "-std", "-W"];
/// Options that a path may follow with no space.
const PATH_OPTIONS: [&str; 9] =
    ["-B", "-I", "-L", "-T", "-idirafter", "-imacros", "-include", "-iquote", "-isystem"];

/// What `run` reads when it compiles `source` with `cflags` in `folder`.
pub fn reads(folder: &Path, source: &Path, cflags: &str) -> Result<Compilation, String> {
    let Ok(flags) = split_flags(cflags);
    let has_absolute_path = flags.iter().any(|flag| named_paths(flag).any(Path::is_absolute));
    let folder = Path::new(".").join(folder);
    match Sdk::locate() {
        Ok(sdk) => Compiler { sdk, folder, source, flags }.reads().map_err(|it| format!("{it:#}")),
        Err(error) if has_absolute_path => {
            Err(format!("only the compiler can tell what `{cflags}` reads, but {error}"))
        }
        // A cluster's client needs no SDK: relative paths lead only to the point's own copies.
        Err(_) => Ok(Compilation::default()),
    }
}

struct Compiler<'a> {
    sdk: Sdk,
    folder: PathBuf,
    source: &'a Path,
    flags: Vec<String>,
}

impl Compiler<'_> {
    fn reads(&self) -> anyhow::Result<Compilation> {
        let rules = execute(self.gcc().arg("-M"))?;
        let mut files = prerequisites(&String::from_utf8_lossy(&rules.stdout));
        // Some files, such as `@FILE`, are read by gcc's driver and so appear in no rule.
        files.extend(self.flags.iter().flat_map(|flag| named_paths(flag)).map(PathBuf::from));
        self.keep_users_files(&mut files);
        if self.needs_whole_build(&files) {
            files.extend(self.assembled_and_linked()?);
            self.keep_users_files(&mut files);
        }
        let errors = if rules.status.success() { &[][..] } else { &rules.stderr };
        Ok(Compilation {
            files,
            errors: String::from_utf8_lossy(errors).into_owned(),
            version: None,
        })
    }

    fn gcc(&self) -> Command {
        let mut gcc = compile::gcc(&self.sdk, self.source, &["-O2", "-g"], &self.flags);
        gcc.current_dir(&self.folder).env("LC_ALL", "C");
        gcc
    }

    /// Drops the SDK's files, since the build of corefield decides them and is in the key already.
    fn keep_users_files(&self, files: &mut Vec<PathBuf>) {
        let sdk = self.sdk.root().canonicalize().unwrap_or_else(|_| self.sdk.root().to_owned());
        files.retain(|file| {
            let real = self.folder.join(file).canonicalize();
            real.is_ok_and(|real| real.is_file() && !real.starts_with(&sdk))
        });
        files.sort();
        files.dedup();
    }

    /// Preprocessing is several times quicker than building, and for most programs it tells all.
    fn needs_whole_build(&self, sources: &[PathBuf]) -> bool {
        let is_plain = |flag: &String| {
            PLAIN_OPTIONS.iter().any(|start| flag.starts_with(start)) && !flag.contains(',')
        };
        let may_include = |source: &PathBuf| {
            let bytes = fs::read(self.folder.join(source)).unwrap_or_default();
            let text = String::from_utf8_lossy(&bytes);
            text.contains(".incbin") || text.contains(".include")
        };
        !self.flags.iter().all(is_plain) || sources.iter().any(may_include)
    }

    /// Whether the program links does not matter: the linker opens its files first.
    fn assembled_and_linked(&self) -> anyhow::Result<Vec<PathBuf>> {
        let scratch = Scratch::new()?;
        let rules = scratch.path().join("assembler.d");
        let mut gcc = self.gcc();
        gcc.args(["-pipe", "-Xassembler", "--MD", "-Xassembler"]).arg(&rules);
        gcc.args(["-Wl,--verbose", "-le-lib", "-lm", "-o"]).arg(scratch.path().join("program.elf"));
        let linked = execute(&mut gcc)?;
        let opened = |line: &str| {
            let library = || line.strip_prefix("attempt to open ")?.strip_suffix(" succeeded");
            line.strip_prefix("opened script file ").or_else(library).map(PathBuf::from)
        };
        let mut files = prerequisites(&fs::read_to_string(rules).unwrap_or_default());
        files.extend(String::from_utf8_lossy(&linked.stdout).lines().filter_map(opened));
        Ok(files)
    }
}

/// What in an option may be a path, as in `-Ifolder`, `@file`, `-specs=file` or `-Wl,-T,file`.
fn named_paths(flag: &str) -> impl Iterator<Item = &Path> {
    flag.split([',', '=', '@']).map(|part| {
        Path::new(PATH_OPTIONS.iter().find_map(|it| part.strip_prefix(it)).unwrap_or(part))
    })
}

/// The files on the right of rules for `make`.
fn prerequisites(rules: &str) -> Vec<PathBuf> {
    let rules = rules.replace("\\\n", " ").replace("\\ ", "\0").replace("\\#", "#");
    let lists = rules.lines().filter_map(|rule| Some(rule.split_once(": ")?.1));
    let names = lists.flat_map(str::split_ascii_whitespace);
    names.map(|name| name.replace('\0', " ").replace("$$", "$").into()).collect()
}
