//! Input that is read on a thread of its own, so that a front end gets it during a run.

use std::{
    io::{BufRead, BufReader, Read},
    sync::mpsc::{self, Receiver, RecvTimeoutError},
    thread,
    time::Duration,
};

use crate::Result;

/// The most messages that are read before the front end has dealt with them.
const BACKLOG: usize = 16;

pub struct Inbox<T>(Receiver<Result<T>>);

pub enum Received<T> {
    Message(T),
    NoneYet,
    Closed,
}

impl<T: Send + 'static> Inbox<T> {
    /// Takes messages from `input` with `read`, until that gives `None` or an error.
    pub fn new(
        input: impl Read + Send + 'static,
        read: fn(&mut dyn BufRead) -> Result<Option<T>>,
    ) -> Result<Self> {
        let (sender, receiver) = mpsc::sync_channel(BACKLOG);
        thread::Builder::new().spawn(move || {
            let mut input = BufReader::new(input);
            while let Some(message) = read(&mut input).transpose() {
                let is_last = message.is_err();
                if sender.send(message).is_err() || is_last {
                    break;
                }
            }
        })?;
        Ok(Self(receiver))
    }

    /// The next message, if it comes within `timeout`.
    pub fn take(&self, timeout: Duration) -> Result<Received<T>> {
        match self.0.recv_timeout(timeout) {
            Ok(message) => message.map(Received::Message),
            Err(RecvTimeoutError::Timeout) => Ok(Received::NoneYet),
            Err(RecvTimeoutError::Disconnected) => Ok(Received::Closed),
        }
    }
}
