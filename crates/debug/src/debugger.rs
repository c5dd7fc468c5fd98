//! The handle through which a front end drives a run on another thread.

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

use corefield_debug_target::{Monitor, Outcome, Replayable, Target};

use corefield_fabric::interrupt;

use crate::{
    Error, Result,
    driver::{AfterRun, Channels, Driver, RemoteCall},
    stop::{Resume, Stop},
    view::View,
};

/// How often a front end that waits for a stop looks for Ctrl-C or for input.
pub const POLL_INTERVAL: Duration = Duration::from_millis(20);
const STACK_BYTES: usize = 16 << 20;

/// One run under the debugger's control. Dropping it ends the run.
pub struct Debugger {
    calls: Sender<RemoteCall>,
    has_call: Arc<AtomicBool>,
    stops: Receiver<Result<Stop>>,
    thread: Option<JoinHandle<()>>,
    /// Whether the run can be replayed, and so go backwards.
    pub(crate) can_reverse: bool,
    /// The latest stop, or `None` while the run is going.
    pub(crate) stop: Option<Stop>,
}

impl Debugger {
    /// Debugs the target that `load` makes and starts. It stops before the first instruction.
    ///
    /// To go backwards the run is repeated, so `load` must give the same target each time.
    /// `finish` gets the target and its exit status when the run first comes to its end.
    pub fn run<T: Replayable>(
        mut load: impl FnMut() -> Result<T, T::Error> + Send + 'static,
        max_cycles: Option<u64>,
        mut finish: impl FnMut(&mut T, Outcome<T>) + Send + 'static,
    ) -> Result<Self> {
        let mut debugger = Self::spawn(true, move |mut driver| {
            let mut earlier = None;
            loop {
                let mut target = load().map_err(Error::new)?;
                let (monitor, outcome) = target.run_monitored(driver, earlier.take(), max_cycles);
                let monitor: Option<Box<dyn Any>> = monitor.map(|it| it as _);
                driver = monitor.and_then(|it| it.downcast().ok()).ok_or_else(gone)?;
                if !driver.has_left() {
                    if driver.take_first_end() {
                        finish(&mut target, outcome.clone());
                    }
                    let outcome =
                        outcome.as_ref().map_err(|it| (T::error_kind(it), it.to_string()));
                    driver.ended(&mut target, outcome.copied());
                }
                match driver.rewind() {
                    AfterRun::Replay => earlier = Some(target),
                    AfterRun::Afresh => {}
                    AfterRun::Leave => return Ok(()),
                }
            }
        })?;
        debugger.wait(|| false)?;
        Ok(debugger)
    }

    /// Debugs a target that a host program drives: `serve` is to run the host, with this monitor
    /// on the target, and can ask afterwards whether the run came to its end. The run stops once
    /// the host has loaded a program. It cannot go backwards.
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
        let ((calls, inbox), (outbox, stops)) = (mpsc::channel(), mpsc::channel());
        let has_call = Arc::new(AtomicBool::new(false));
        let channels =
            Channels { calls: inbox, has_call: Arc::clone(&has_call), stops: outbox.clone() };
        let thread = thread::Builder::new().stack_size(STACK_BYTES).spawn(move || {
            if let Err(error) = work(Box::new(Driver::new(channels, can_reverse))) {
                // If the front end has gone, there is nobody to tell.
                let _ = outbox.send(Err(error));
            }
        })?;
        Ok(Self { calls, has_call, stops, thread: Some(thread), can_reverse, stop: None })
    }

    fn post(&self, call: impl FnOnce(&mut Driver, &mut dyn Target) + Send + 'static) {
        // If the run has gone, whoever waits for an answer finds that out.
        let _ = self.calls.send(Box::new(call));
        self.has_call.store(true, Release);
    }

    /// Does `work` on the run's own thread, pausing the run for it if need be.
    pub(crate) fn ask<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Driver, &mut dyn Target) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (sender, answer) = mpsc::channel();
        self.post(move |driver, target| _ = sender.send(work(driver, target)));
        answer.recv().map_err(|_| gone())?
    }

    /// Reads the target.
    pub(crate) fn look<T: Send + 'static>(
        &self,
        work: impl FnOnce(View) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.ask(|driver, target| work(driver.view(target)))
    }

    /// Sets the run going.
    pub(crate) fn resume(&mut self, request: Resume) -> Result {
        self.ask(move |driver, target| driver.resume(target, request))?;
        self.stop = None;
        Ok(())
    }

    /// Asks the run to stop soon.
    pub(crate) fn interrupt(&self) {
        self.post(|driver, target| driver.interrupt(target));
    }

    /// Waits a moment for the run to stop.
    pub(crate) fn poll(&mut self) -> Result<Option<Stop>> {
        if self.stop.is_none() {
            self.stop = match self.stops.recv_timeout(POLL_INTERVAL) {
                Ok(stop) => Some(stop?),
                Err(RecvTimeoutError::Timeout) => None,
                Err(RecvTimeoutError::Disconnected) => return Err(gone()),
            };
        }
        Ok(self.stop.clone())
    }

    /// Waits for the run to stop, and interrupts it whenever `wants_stop` says so.
    pub(crate) fn wait(&mut self, mut wants_stop: impl FnMut() -> bool) -> Result<Stop> {
        loop {
            if let Some(stop) = self.poll()? {
                return Ok(stop);
            }
            if wants_stop() {
                self.interrupt();
            }
        }
    }
}

impl Drop for Debugger {
    fn drop(&mut self) {
        self.post(|driver, target| driver.leave(target, AfterRun::Leave));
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
