//! Keeps the terminal's own line editing off while the prompt does that job.
//!
//! `console` turns it off only as it waits for a key, so the terminal would echo and edit whatever
//! is pasted, or typed quickly, between two keys.

use std::{io, mem::MaybeUninit};

/// Holds the settings of standard input, and puts them back when it is dropped.
pub(super) struct KeyByKey(libc::termios);

impl KeyByKey {
    pub fn begin() -> io::Result<Self> {
        let mut saved = MaybeUninit::uninit();
        // SAFETY: the pointer is to room for one `termios`, which is read only if the call filled it.
        let saved = unsafe {
            if libc::tcgetattr(libc::STDIN_FILENO, saved.as_mut_ptr()) != 0 {
                return Err(io::Error::last_os_error());
            }
            saved.assume_init()
        };
        let mut settings = saved;
        settings.c_lflag &= !(libc::ICANON | libc::ECHO);
        apply(&settings).map(|()| Self(saved))
    }
}

impl Drop for KeyByKey {
    fn drop(&mut self) {
        // A terminal that has hung up has no settings to restore.
        let _ = apply(&self.0);
    }
}

fn apply(settings: &libc::termios) -> io::Result<()> {
    // SAFETY: the call only reads `settings`.
    match unsafe { libc::tcsetattr(libc::STDIN_FILENO, libc::TCSANOW, settings) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}
