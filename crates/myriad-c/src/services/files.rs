//! The console and files. All cores share one C library, so they share its descriptors too.

use std::io;

use corefield_myriad::FaultKind;
use corefield_semihosting::Errno;

use super::Runtime;
use crate::{Core, Stop};

/// The owner of every descriptor.
const NODE: usize = 0;
/// The most bytes of one read or write. The C library asks again for the rest.
const MAX_TRANSFER: u32 = 1 << 24;
const STANDARD_ERROR: u32 = 2;

impl Runtime {
    pub(super) fn open(&self, core: &mut Core, path: u32, flags: u32) -> Result<u128, Stop> {
        let path = core.read_string(path)?;
        Ok(self.reply(core, self.system.borrow_mut().open(NODE, &path, flags)))
    }

    pub(super) fn close(&self, core: &mut Core, file: u32) -> Result<u128, Stop> {
        Ok(self.reply(core, self.system.borrow_mut().close(NODE, file)))
    }

    pub(super) fn read(&self, core: &mut Core, file: u32, to: u32, len: u32) -> Result<u128, Stop> {
        let mut bytes = vec![0; len.min(MAX_TRANSFER) as usize];
        let count = self.system.borrow_mut().read(NODE, file, &mut bytes);
        if let Ok(count @ 1..) = count {
            core.write(to, &bytes[..count as usize])?;
        }
        Ok(self.reply(core, count))
    }

    pub(super) fn write(
        &self,
        core: &mut Core,
        file: u32,
        from: u32,
        len: u32,
    ) -> Result<u128, Stop> {
        let bytes = if len == 0 { Vec::new() } else { core.output(from, len.min(MAX_TRANSFER))? };
        let count = self.system.borrow_mut().write(NODE, file, &bytes);
        // Few programs look at what `printf` returns, and the run must not pass for complete.
        let problem = match count {
            Err(Errno::BROKEN_PIPE) => "the program's output was closed".to_owned(),
            Err(errno @ (Errno::DISK_FULL | Errno::TOO_LARGE)) if file <= STANDARD_ERROR => {
                let cause = io::Error::from_raw_os_error(errno.number() as i32);
                format!("the program's output cannot be written: {cause}")
            }
            _ => return Ok(self.reply(core, count)),
        };
        Err(core.fault(FaultKind::Output, problem).into())
    }

    pub(super) fn seek(
        &self,
        core: &mut Core,
        file: u32,
        offset: i32,
        whence: u32,
    ) -> Result<u128, Stop> {
        Ok(self.reply(core, self.system.borrow_mut().seek(NODE, file, offset, whence)))
    }

    pub(super) fn unlink(&self, core: &mut Core, path: u32) -> Result<u128, Stop> {
        let path = core.read_string(path)?;
        Ok(self.reply(core, self.system.borrow_mut().unlink(&path)))
    }

    /// The result as the C library takes it, with an error as its number negated.
    fn reply(&self, core: &Core, result: Result<u32, Errno>) -> u128 {
        if result == Err(Errno::NOT_GRANTED) {
            let problem = "the program was refused a file outside the folders granted with --dir";
            self.warn(core, "file-refused", problem);
        }
        result.unwrap_or_else(|errno| errno.number().wrapping_neg()).into()
    }
}
