//! Error numbers, as newlib defines them.

use std::io::{self, ErrorKind};

/// Why a system call has failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Errno(u32);

#[expect(missing_docs, reason = "the names say what POSIX's do")]
impl Errno {
    pub const BAD_FILE: Self = Self(9);
    pub const BAD_ADDRESS: Self = Self(14);
    pub const INVALID: Self = Self(22);
    pub const TOO_MANY_FILES: Self = Self(24);
    pub const TOO_LARGE: Self = Self(27);
    pub const DISK_FULL: Self = Self(28);
    pub const NOT_SEEKABLE: Self = Self(29);
    pub const BROKEN_PIPE: Self = Self(32);
    pub const NO_SUCH_CALL: Self = Self(88);
    pub const NAME_TOO_LONG: Self = Self(91);
    /// EACCES to the guest, but the user is told why.
    pub const NOT_GRANTED: Self = Self(1 << 16 | 13);

    pub fn number(self) -> u32 {
        self.0 & 0xFFFF
    }
}

impl From<io::Error> for Errno {
    fn from(error: io::Error) -> Self {
        match (error.kind(), error.raw_os_error()) {
            // cap-std's own refusal of a path that leads out of its folder.
            (ErrorKind::PermissionDenied, None) => Self::NOT_GRANTED,
            // Every Unix agrees on the numbers up to ERANGE.
            (_, Some(number @ 1..=34)) => Self(number as u32),
            (ErrorKind::InvalidFilename, _) => Self::NAME_TOO_LONG,
            (ErrorKind::InvalidInput, _) => Self::INVALID,
            _ => Self(5),
        }
    }
}
