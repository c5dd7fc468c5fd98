//! Running a plan: what is left to do, and where.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    fs::{self, File},
    num::NonZeroUsize,
    os::unix::net::UnixStream,
    path::Path,
    sync::{Arc, Mutex, PoisonError},
    thread,
};

use rayon::iter::{ParallelBridge, ParallelIterator};

use crate::{
    Results, SweepPlan, calibration,
    error::{Context, Result, SweepError},
    execute::{Invocation, Workspace, dask},
    plan::copy_hashed,
    store::{PointResult, Status, Store},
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

impl SweepPlan {
    /// Runs the points that are not yet stored, and writes the tables and the page. After Ctrl-C
    /// these show the remaining points as pending. `note` takes what a cluster or a calibration has to tell the user.
    pub fn run(
        &self,
        options: &SweepOptions,
        tell: impl Fn(Progress) + Sync,
        note: &dyn Fn(&str),
    ) -> Result<Results> {
        Results::claim_files(&self.output)?;
        let store = Store::open(&self.output)?;
        let (mut seen, mut jobs) = (HashSet::new(), Vec::new());
        let timeout = self.sweep.timeout.as_secs_f64();
        for entry in self.jobs().filter(|(key, _)| seen.insert(key)) {
            let is_reusable = store.load(&entry.0)?.is_some_and(|outcome| match outcome.status {
                Status::Ok => true,
                Status::Failed => !options.retry,
                Status::Timeout => !options.retry && outcome.seconds >= timeout,
                Status::Killed => false,
            });
            jobs.extend((!is_reusable).then_some(entry));
        }
        let total = seen.len();
        let progress = Progress { total, stored: total - jobs.len(), ran: 0, failed: 0 };
        tell(progress);
        let progress = Mutex::new(progress);
        let lock = || progress.lock().unwrap_or_else(PoisonError::into_inner);
        if !jobs.is_empty() {
            self.execute(&jobs, &store, options, note, |key, outcome| {
                store.save(key, &outcome)?;
                let mut progress = lock();
                progress.ran += 1;
                progress.failed += usize::from(outcome.status != Status::Ok);
                tell(*progress);
                Ok(())
            })?;
        }
        let results = Results::gather(self, &store, *lock())?;
        results.write(&self.output)?;
        Ok(results)
    }

    fn execute(
        &self,
        jobs: &[&(String, Invocation)],
        store: &Store,
        options: &SweepOptions,
        note: &dyn Fn(&str),
        finished: impl Fn(&str, PointResult) -> Result<()> + Sync,
    ) -> Result<()> {
        let (scratch, program) = (&store.scratch(), &self.simulator.program);
        let contents = &scratch.join("contents");
        let (environment, timeout) = (&self.simulator.environment, self.sweep.timeout);
        let workspace = Workspace { program, environment, contents, scratch, timeout };
        let files = jobs.iter().flat_map(|(_, job)| job.files.values());
        let mut digests: BTreeSet<&str> = files.filter_map(|file| file.digest.as_deref()).collect();
        let is_remote = options.client.is_some() || options.scheduler.is_some();
        // Under Python the program is a script, which is of no use without its environment.
        let can_travel = program.canonicalize().is_ok_and(|path| path == self.code.path);
        let simulator = (is_remote && can_travel).then_some(self.code.digest.as_str());
        digests.extend(simulator);
        self.snapshot(&digests, contents)?;

        // A stored result has the point's own command, and not the one with a shared calibration.
        let own: HashMap<&str, &Invocation> = jobs.iter().map(|(key, job)| (&**key, job)).collect();
        let finished = |key: &str, mut outcome: PointResult| {
            outcome.command = own[key].to_string();
            finished(key, outcome)
        };
        let shared = calibration::share(jobs, &workspace, store, note)?;
        let jobs = &Vec::from_iter(&shared)[..];
        if is_remote {
            let order = dask::order(jobs, &workspace, store, options, simulator);
            let converse = |channel: &_| dask::converse(channel, &order, jobs, note, &finished);
            let start_client = || dask::with_own_client(&workspace, converse);
            return options.client.as_deref().map_or_else(start_client, converse);
        }
        let workers = options.workers.or(thread::available_parallelism().ok());
        let workers = workers.map_or(1, NonZeroUsize::get).min(jobs.len());
        let pool = rayon::ThreadPoolBuilder::new().num_threads(workers).build();
        let run = |(key, job): &&(String, Invocation)| {
            let Some(outcome) = job.run(&workspace, &store.kept(key))? else { return Ok(()) };
            job.program.is_none().then(|| self.code.check_unchanged()).transpose()?;
            finished(key, outcome)
        };
        // Points start in order. After an error none starts, but those that are running are stored.
        pool.map_err(SweepError::new)?.install(|| jobs.iter().par_bridge().try_for_each(run))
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
