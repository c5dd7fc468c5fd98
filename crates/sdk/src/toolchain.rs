//! Builds binutils, GCC and newlib, by running the stages of `sdk/toolchain/build.sh`.

use std::{
    fs::{self, File},
    io::Read,
    num::NonZeroUsize,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    thread,
    time::Duration,
};

use indicatif::{ProgressBar, ProgressStyle};

use crate::{
    InstallOptions, Result, embedded,
    error::{Context, refuse},
    files, prerequisites,
    sources::{self, Source},
};

/// Raised whenever the recipe or a patch changes what is built.
const REVISION: &str = "2";

struct Stage {
    name: &'static str,
    title: &'static str,
    source: Option<&'static Source>,
    /// Roughly, for the progress bar: its time on two cores, and the length of its log.
    seconds: u64,
    log_lines: u64,
}

const fn unpack(name: &'static str, title: &'static str, source: &'static Source) -> Stage {
    Stage { name, title, source: Some(source), seconds: 4, log_lines: 10 }
}

const fn stage(name: &'static str, title: &'static str, seconds: u64, log_lines: u64) -> Stage {
    Stage { name, title, source: None, seconds, log_lines }
}

const STAGES: [Stage; 10] = [
    unpack("unpack-binutils", "unpacking binutils", &sources::BINUTILS),
    unpack("unpack-newlib", "unpacking newlib", &sources::NEWLIB),
    unpack("unpack-gcc", "unpacking GCC", &sources::GCC),
    stage("configure-binutils", "configuring binutils", 2, 120),
    stage("build-binutils", "building binutils", 50, 2410),
    stage("configure-gcc", "configuring GCC", 3, 130),
    stage("build-gcc", "building GCC", 380, 4400),
    stage("build-libraries", "building libgcc and newlib", 65, 2050),
    stage("install-gcc", "installing GCC", 3, 620),
    stage("build-c++-library", "building the C++ library", 180, 1500),
];

fn stamp(root: &Path) -> PathBuf {
    root.join("tools/e-gnu/revision")
}

pub(crate) fn is_current(root: &Path) -> bool {
    fs::read_to_string(stamp(root)).is_ok_and(|revision| revision == REVISION)
}

pub(crate) fn install(root: &Path, options: &InstallOptions) -> Result<()> {
    let lock = files::lock(root)?;
    if is_current(root) {
        return Ok(());
    }
    prerequisites::check(root)?;
    let folder = root.join(format!("build-{REVISION}"));
    let done_marker = |stage: &Stage| folder.join(format!("{}.done", stage.name));
    let mut remaining = Vec::new();
    for stage in STAGES.iter().filter(|stage| !done_marker(stage).exists()) {
        let tarball = stage.source.map(|source| source.obtain(root, options.sources.as_deref()));
        remaining.push((stage, tarball.transpose()?));
    }

    let verb = if remaining.len() == STAGES.len() { "Building" } else { "Resuming the build of" };
    files::note(&format!(
        "{verb} the Epiphany compiler in {}. The whole takes about 15 minutes on two cores.",
        root.display()
    ));
    if remaining.len() == STAGES.len() {
        // An older compiler's headers and specs would get into the new one's libraries.
        files::fresh_folder(root.join("tools/e-gnu"))?;
    }
    embedded::extract(&folder.join("recipe"))?;
    let bar = ProgressBar::new(STAGES.iter().map(|stage| stage.seconds).sum());
    if let Ok(style) = ProgressStyle::with_template("{bar:30} {percent:>3}% {elapsed:>4} {msg}") {
        bar.set_style(style);
    }
    bar.inc(
        STAGES.iter().filter(|stage| done_marker(stage).exists()).map(|stage| stage.seconds).sum(),
    );
    let jobs = options.jobs.or_else(|| thread::available_parallelism().ok());
    for (stage, tarball) in remaining {
        let mut command = Command::new("sh");
        command.arg("recipe/toolchain/build.sh").arg(stage.name).args(tarball).current_dir(&folder);
        command.env("PATH", files::own_search_path(root));
        command.env("PREFIX", root.join("tools/e-gnu"));
        command.env("PATCHES", folder.join("recipe/toolchain/patches"));
        command.env("JOBS", jobs.map_or(1, NonZeroUsize::get).to_string());
        // The stage holds the lock too, so that if it outlives this process, the next one waits.
        command.stdin(lock.try_clone().map_or_else(|_| Stdio::null(), Stdio::from));
        stage.run(command, &folder, &bar)?;
        File::create(done_marker(stage)).at("create", done_marker(stage))?;
    }
    bar.finish_and_clear();

    crate::libraries::mark_stale(root)?;
    fs::write(stamp(root), REVISION).at("write", stamp(root))?;
    fs::remove_dir_all(&folder).at("remove", &folder)
}

impl Stage {
    fn run(&self, mut command: Command, folder: &Path, bar: &ProgressBar) -> Result<()> {
        let path = folder.join(format!("{}.log", self.name));
        let writer = File::create(&path).at("create", &path)?;
        let mut reader = File::open(&path).at("read", &path)?;
        command.stderr(writer.try_clone().at("create", &path)?).stdout(writer);
        let mut child = command.spawn().at("run", "sh")?;

        bar.set_message(self.title);
        let start = bar.position();
        let (mut log, mut lines) = (Vec::new(), 0);
        let status = loop {
            let status = child.try_wait().at("wait for", "sh")?;
            let seen = log.len();
            reader.read_to_end(&mut log).at("read", &path)?;
            lines += log[seen..].iter().filter(|&&byte| byte == b'\n').count() as u64;
            bar.set_position(start + self.seconds * lines.min(self.log_lines) / self.log_lines);
            match status {
                Some(status) => break status,
                None => thread::sleep(Duration::from_millis(200)),
            }
        };
        if !status.success() {
            bar.finish_and_clear();
            let (title, tail, log) = (self.title, files::last_lines(&log), path.display());
            refuse!(
                "{title} failed:\n{tail}\nthe whole log is {log}; `corefield sdk install` resumes at \
                 this step"
            );
        }
        bar.set_position(start + self.seconds);
        Ok(())
    }
}
