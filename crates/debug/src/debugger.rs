//! The handle through which a face drives a run on another thread.

use std::{
    any::Any,
    sync::{
        Arc,
        atomic::{
            AtomicBool,
            Ordering::{Acquire, Release},
        },
        mpsc::{self, Receiver, RecvTimeoutError, Sender},
    },
    thread::{self, JoinHandle},
    time::Duration,
};

use corefield_epiphany::{
    Board,
    debug::{Controls, Monitor},
};

use corefield_fabric::interrupt;

use crate::{
    Error, Result,
    driver::{Driver, Job, Link, Sequel},
    stop::{Motion, Stop},
    view::View,
};

/// How often a face that waits for a stop looks for Ctrl-C or for input.
pub const PATIENCE: Duration = Duration::from_millis(20);
const STACK_BYTES: usize = 16 << 20;

/// One run under the debugger's control. Dropping it ends the run.
pub struct Debugger {
    jobs: Sender<Job>,
    has_job: Arc<AtomicBool>,
    stops: Receiver<Result<Stop>>,
    thread: Option<JoinHandle<()>>,
    /// Whether the run can be replayed, and so go backwards.
    pub(crate) can_reverse: bool,
    /// The latest stop, or `None` while the run is going.
    pub(crate) stop: Option<Stop>,
}

impl Debugger {
    /// Debugs the board that `load` makes, loads and starts. It stops before the first instruction.
    ///
    /// To go backwards the run is repeated, so `load` must give the same board each time. `finish`
    /// gets the board and the result of [`Board::run`] when the run first comes to its end.
    pub fn run(
        mut load: impl FnMut() -> Result<Board, corefield_epiphany::Error> + Send + 'static,
        max_cycles: Option<u64>,
        mut finish: impl FnMut(&mut Board, Result<i32, corefield_epiphany::Error>) + Send + 'static,
    ) -> Result<Self> {
        let mut debugger = Self::spawn(true, move |mut driver| {
            let mut earlier = None;
            loop {
                let mut board = load().map_err(Error::new)?;
                Controls(&mut board).keep_journal();
                if let Some(mut earlier) = earlier.take() {
                    Controls(&mut board).replay(&mut earlier);
                }
                Controls(&mut board).attach(driver);
                let outcome = board.run(max_cycles);
                let monitor: Option<Box<dyn Any>> = Controls(&mut board).detach().map(|it| it as _);
                driver = monitor.and_then(|it| it.downcast().ok()).ok_or_else(gone)?;
                if !driver.has_left() {
                    if driver.take_first_end() {
                        finish(&mut board, outcome.clone());
                    }
                    let outcome = outcome.as_ref().map_err(|it| (it.kind(), it.to_string()));
                    driver.ended(&mut board, outcome.copied());
                }
                match driver.rewind() {
                    Sequel::Replay => earlier = Some(board),
                    Sequel::Afresh => {}
                    Sequel::Leave => return Ok(()),
                }
            }
        })?;
        debugger.wait(|| false)?;
        Ok(debugger)
    }

    /// Debugs a board that a host program drives: `serve` is to run the host, with this monitor
    /// on the board, and can ask afterwards whether the run came to its end. The run stops once the
    /// host has loaded a program. It cannot go backwards.
    #[doc(hidden)]
    pub fn host(
        serve: impl FnOnce(Box<dyn Monitor>, &dyn Fn() -> bool) -> Result<()> + Send + 'static,
    ) -> Result<Self> {
        Self::spawn(false, |driver| {
            let has_ended = Arc::clone(&driver.has_ended);
            serve(driver, &|| has_ended.load(Acquire))
        })
    }

    /// Waits for the first stop, and says whether there is a run left to debug.
    pub fn await_program(&mut self) -> Result<bool> {
        let stop = self.wait(interrupt::requested)?;
        Ok(!stop.is_end() && !interrupt::requested())
    }

    fn spawn(
        can_reverse: bool,
        work: impl FnOnce(Box<Driver>) -> Result + Send + 'static,
    ) -> Result<Self> {
        let ((jobs, inbox), (outbox, stops)) = (mpsc::channel(), mpsc::channel());
        let has_job = Arc::new(AtomicBool::new(false));
        let link = Link { jobs: inbox, has_job: Arc::clone(&has_job), stops: outbox.clone() };
        let thread = thread::Builder::new().stack_size(STACK_BYTES).spawn(move || {
            if let Err(error) = work(Box::new(Driver::new(link, can_reverse))) {
                // If the face has gone, there is nobody to tell.
                let _ = outbox.send(Err(error));
            }
        })?;
        Ok(Self { jobs, has_job, stops, thread: Some(thread), can_reverse, stop: None })
    }

    fn post(&self, job: impl FnOnce(&mut Driver, &mut Board) + Send + 'static) {
        // If the run has gone, whoever waits for an answer finds that out.
        let _ = self.jobs.send(Box::new(job));
        self.has_job.store(true, Release);
    }

    /// Does `work` on the run's own thread, pausing the run for it if need be.
    pub(crate) fn ask<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Driver, &mut Board) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (sender, answer) = mpsc::channel();
        self.post(move |driver, board| _ = sender.send(work(driver, board)));
        answer.recv().map_err(|_| gone())?
    }

    /// Reads the board.
    pub(crate) fn look<T: Send + 'static>(
        &self,
        work: impl FnOnce(View) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.ask(|driver, board| work(driver.view(board)))
    }

    /// Sets the run going.
    pub(crate) fn resume(&mut self, motion: Motion) -> Result {
        self.ask(move |driver, board| driver.resume(board, motion))?;
        self.stop = None;
        Ok(())
    }

    /// Asks the run to stop soon.
    pub(crate) fn interrupt(&self) {
        self.post(|driver, board| driver.interrupt(board));
    }

    /// Waits a moment for the run to stop.
    pub(crate) fn poll(&mut self) -> Result<Option<Stop>> {
        if self.stop.is_none() {
            self.stop = match self.stops.recv_timeout(PATIENCE) {
                Ok(stop) => Some(stop?),
                Err(RecvTimeoutError::Timeout) => None,
                Err(RecvTimeoutError::Disconnected) => return Err(gone()),
            };
        }
        Ok(self.stop.clone())
    }

    /// Waits for the run to stop, and interrupts it whenever `is_impatient` says so.
    pub(crate) fn wait(&mut self, mut is_impatient: impl FnMut() -> bool) -> Result<Stop> {
        loop {
            if let Some(stop) = self.poll()? {
                return Ok(stop);
            }
            if is_impatient() {
                self.interrupt();
            }
        }
    }
}

impl Drop for Debugger {
    fn drop(&mut self) {
        self.post(|driver, board| driver.leave(board, Sequel::Leave));
        let deadline = std::time::Instant::now() + Duration::from_secs(2);
        // A guest that waits for input cannot be told to leave, so its thread is left behind.
        while self.thread.as_ref().is_some_and(|it| !it.is_finished())
            && std::time::Instant::now() < deadline
        {
            thread::sleep(Duration::from_micros(200));
        }
        if let Some(Err(panic)) = self.thread.take_if(|it| it.is_finished()).map(JoinHandle::join)
            && !thread::panicking()
        {
            std::panic::resume_unwind(panic);
        }
    }
}

fn gone() -> Error {
    Error::new("the simulation has ended")
}
