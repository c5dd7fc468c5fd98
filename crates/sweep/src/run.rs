//! Running a plan: what is left to do, and where.

use std::{
    collections::{BTreeSet, HashSet},
    fs::{self, File},
    num::NonZeroUsize,
    os::unix::net::UnixStream,
    path::Path,
    sync::Arc,
    thread,
};

use crate::{
    Plan, Results,
    error::{Context, Result, SweepError},
    execute::{Job, Site, dask, local},
    plan::copy_hashed,
    store::{Outcome, Status, Store},
};

/// How to run a sweep. Flatten it into a `clap` parser, or start from the default.
#[derive(Clone, Debug, Default, clap::Args)]
#[non_exhaustive]
pub struct SweepOptions {
    /// Points to run at once on this machine [default: one for each processor]
    #[arg(long, short = 'j', visible_alias = "jobs", value_name = "N")]
    pub workers: Option<NonZeroUsize>,
    /// Run the points on the Dask cluster with this scheduler, such as tcp://10.0.0.1:8786
    #[arg(long, value_name = "ADDRESS", conflicts_with = "workers")]
    pub scheduler: Option<String>,
    /// Run again the points that failed or timed out before
    #[arg(long)]
    pub retry: bool,
    /// The channel to a Dask client in the Python process that asked for the sweep.
    #[doc(hidden)]
    #[arg(skip)]
    pub client: Option<Arc<UnixStream>>,
}

/// How far a sweep has come. Points that are alike count once.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Progress {
    /// All that are valid.
    pub total: usize,
    /// Those that an earlier run stored.
    pub stored: usize,
    /// Those that this run has finished.
    pub ran: usize,
    /// Those of `ran` that did not succeed.
    pub failed: usize,
}

impl Plan {
    /// Runs the points that are not yet stored, and writes the tables and the page. After Ctrl-C
    /// these show the remaining points as pending.
    pub fn run(&self, options: &SweepOptions, mut tell: impl FnMut(Progress)) -> Result<Results> {
        Results::claim_files(&self.output)?;
        let store = Store::open(&self.output)?;
        let (mut seen, mut jobs) = (HashSet::new(), Vec::new());
        for entry in self.jobs().filter(|(key, _)| seen.insert(key)) {
            let stands = store.load(&entry.0)?.is_some_and(|outcome| match outcome.status {
                Status::Ok => true,
                Status::Failed => !options.retry,
                Status::Timeout => {
                    !options.retry && outcome.seconds >= self.sweep.timeout.as_secs_f64()
                }
                Status::Killed => false,
            });
            jobs.extend((!stands).then_some(entry));
        }
        let total = seen.len();
        let mut progress = Progress { total, stored: total - jobs.len(), ran: 0, failed: 0 };
        tell(progress);
        if !jobs.is_empty() {
            self.execute(&jobs, &store, options, |key, outcome| {
                store.save(key, &outcome)?;
                progress.ran += 1;
                progress.failed += usize::from(outcome.status != Status::Ok);
                tell(progress);
                Ok(())
            })?;
        }
        let results = Results::gather(self, &store)?;
        results.write(&self.output)?;
        Ok(results)
    }

    fn execute(
        &self,
        jobs: &[&(String, Job)],
        store: &Store,
        options: &SweepOptions,
        mut finished: impl FnMut(&str, Outcome) -> Result<()>,
    ) -> Result<()> {
        let (scratch, program) = (&store.scratch(), &self.simulator.program);
        let contents = &scratch.join("contents");
        let site = Site { program, contents, scratch, timeout: self.sweep.timeout };
        let files = jobs.iter().flat_map(|(_, job)| job.files.values());
        let mut digests: BTreeSet<&str> = files.filter_map(|file| file.digest.as_deref()).collect();
        let given = options.client.as_deref().map(dask::Client::Given);
        let Some(client) = given.or(options.scheduler.as_deref().map(dask::Client::For)) else {
            self.snapshot(&digests, contents)?;
            let workers = options.workers.or(thread::available_parallelism().ok());
            let is_simulator = jobs.iter().any(|(_, job)| job.program.is_none());
            let checked = |key: &str, outcome| {
                if is_simulator {
                    self.code.check_unchanged()?;
                }
                finished(key, outcome)
            };
            return local::run(jobs, &site, store, workers.map_or(1, NonZeroUsize::get), checked);
        };
        // Under Python the program is a script, which is nothing without its environment.
        let is_whole = program.canonicalize().is_ok_and(|path| path == self.code.path);
        let simulator = is_whole.then_some(self.code.digest.as_str());
        digests.extend(simulator);
        self.snapshot(&digests, contents)?;
        dask::run(jobs, &site, store, &dask::Cluster { client, simulator }, finished)
    }

    /// Copies the inputs, so that editing one during the sweep cannot put a result under a wrong key.
    fn snapshot(&self, digests: &BTreeSet<&str>, contents: &Path) -> Result<()> {
        fs::create_dir_all(contents).doing("create", contents)?;
        for &digest in digests {
            let (source, path) = (&self.sources[digest], contents.join(digest));
            let mut copy = File::create(&path).doing("create", &path)?;
            if copy_hashed(source, &mut copy).doing("copy", source)? != digest {
                return Err(SweepError::at(source.display(), "it changed while the sweep started"));
            }
        }
        Ok(())
    }
}
