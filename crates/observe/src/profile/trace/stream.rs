//! Feeds a file from another thread, so that it takes its name only when it is whole.

use std::{
    io,
    path::Path,
    sync::mpsc::{self, SyncSender},
    thread::{self, JoinHandle},
};

use corefield_fabric::{FileKind, OutputError, claim_output, write_file};

/// Dropping a stream that was not finished leaves no file behind.
pub(super) struct Stream {
    /// `None` ends the file.
    chunks: Option<SyncSender<Option<Vec<u8>>>>,
    writer: Option<JoinHandle<Result<(), OutputError>>>,
}

impl Stream {
    /// Fails at once if the file cannot be made.
    pub fn create(path: &Path) -> Result<Self, OutputError> {
        claim_output(path, "--trace", FileKind::Trace)?;
        let (chunks, received) = mpsc::sync_channel::<Option<Vec<u8>>>(8);
        let (opened, wait_until_open) = mpsc::channel();
        let path = path.to_owned();
        let writer = thread::spawn(move || {
            write_file(&path, |out| {
                opened.send(()).map_err(io::Error::other)?;
                while let Some(chunk) = received.recv().map_err(io::Error::other)? {
                    out.write_all(&chunk)?;
                }
                Ok(())
            })
        });
        let mut stream = Self { chunks: Some(chunks), writer: Some(writer) };
        if wait_until_open.recv().is_err() {
            stream.join()?;
        }
        Ok(stream)
    }

    pub fn write(&self, chunk: Vec<u8>) {
        self.send(Some(chunk));
    }

    pub fn finish(mut self) -> Result<(), OutputError> {
        self.send(None);
        self.join()
    }

    fn send(&self, message: Option<Vec<u8>>) {
        // A writer that has failed receives no more, and `finish` gives its error.
        let _ = self.chunks.as_ref().map(|chunks| chunks.send(message));
    }

    fn join(&mut self) -> Result<(), OutputError> {
        self.chunks = None;
        self.writer.take().map_or(Ok(()), |writer| writer.join().expect("writing does not panic"))
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        let _ = self.join();
    }
}
