//! TRAP: exit, and the system calls in newlib's convention and the vendor's.
//!
//! Silicon only halts on a TRAP and leaves the rest to a debugger. Here the call takes no time.

use std::io;

use super::{Board, tile::Halt};
use crate::{
    Error, Program,
    layout::globalise,
    system::{Errno, FileStatus},
};

const OPEN: u32 = 2;
const CLOSE: u32 = 3;
const READ: u32 = 4;
const WRITE: u32 = 5;
const LSEEK: u32 = 6;
const UNLINK: u32 = 7;
const FSTAT: u32 = 10;
const STAT: u32 = 15;
const GETTIMEOFDAY: u32 = 19;
const LINK: u32 = 21;

const MAX_PATH: u32 = 4096;
/// The most bytes of one read or write; the guest's library asks again for the rest.
const MAX_TRANSFER: u32 = 1 << 24;

impl Board {
    pub(super) fn trap(&mut self, node: usize, pc: u32, number: u32) -> Result<(), Error> {
        let [a, b, c, r3] = std::array::from_fn(|register| self.tiles[node].core.cpu.r[register]);
        let call = match number {
            0 => WRITE,
            1 => READ,
            2 => OPEN,
            6 => CLOSE,
            7 => r3,
            3..=5 => {
                let status = if number == 3 { a as i32 } else { number as i32 - 4 };
                self.tiles[node].halt = Some(Halt::Exited(status));
                if number != 3 {
                    // Nothing depends on whether the word can be printed.
                    let _ =
                        self.system.write(node, 1, if number == 4 { b"pass\n" } else { b"fail\n" });
                }
                return Ok(());
            }
            _ => {
                return Err(self.fault(
                    node,
                    pc,
                    "trap",
                    &format!("TRAP {number} has no meaning; only 0 to 7 do"),
                ));
            }
        };
        let result = self.system_call(node, call, [a, b, c]);
        match result {
            Err(Errno::BROKEN_PIPE) => {
                return Err(self.fault(node, pc, "output", "the program's output was closed"));
            }
            // Few programs look at what `printf` returns, and the run must not pass for complete.
            Err(errno @ (Errno::DISK_FULL | Errno::TOO_LARGE)) if call == WRITE && a <= 2 => {
                let cause = io::Error::from_raw_os_error(errno.number() as i32);
                let problem = format!("the program's output cannot be written: {cause}");
                return Err(self.fault(node, pc, "output", &problem));
            }
            Err(Errno::NOT_GRANTED) => {
                let problem =
                    "the program was refused a file outside the folders granted with --dir";
                self.warn_at(node, pc, "file-refused", problem);
            }
            Err(Errno::NO_SUCH_CALL) => {
                self.warn_at(node, pc, "system-call", &format!("there is no system call {call}"))
            }
            _ => {}
        }
        let r = &mut self.tiles[node].core.cpu.r;
        (r[0], r[3]) = result.map_or_else(|errno| (u32::MAX, errno.number()), |value| (value, 0));
        Ok(())
    }

    fn system_call(&mut self, node: usize, call: u32, [a, b, c]: [u32; 3]) -> Result<u32, Errno> {
        match call {
            OPEN => {
                let path = self.guest_path(node, a)?;
                self.system.open(node, &path, b)
            }
            CLOSE => self.system.close(node, a),
            READ => {
                // Check the buffer before any input is used up.
                let mut buffer = vec![0; c.min(MAX_TRANSFER) as usize];
                self.guest_address(node, b, buffer.len())?;
                let count = self.system.read(node, a, &mut buffer)?;
                self.give_guest(node, b, &buffer[..count as usize]).and(Ok(count))
            }
            WRITE => {
                let bytes = self.guest_bytes(node, b, c.min(MAX_TRANSFER))?;
                self.system.write(node, a, &bytes)
            }
            LSEEK => self.system.seek(node, a, b as i32, c),
            UNLINK => {
                let path = self.guest_path(node, a)?;
                self.system.unlink(&path)
            }
            LINK => {
                let (old, new) = (self.guest_path(node, a)?, self.guest_path(node, b)?);
                self.system.link(&old, &new)
            }
            FSTAT => {
                let status = self.system.file_status(node, a)?;
                self.give_status(node, b, status)
            }
            STAT => {
                let path = self.guest_path(node, a)?;
                let status = self.system.path_status(&path)?;
                self.give_status(node, b, status)
            }
            GETTIMEOFDAY if a == 0 => Ok(0),
            GETTIMEOFDAY => {
                let microseconds = (self.cycles() as f64 / self.parameters.clock_mhz) as u64;
                let seconds = &(microseconds / 1_000_000).to_le_bytes()[..self.time_bytes(node)];
                self.give_guest(
                    node,
                    a,
                    &[seconds, &((microseconds % 1_000_000) as u32).to_le_bytes()].concat(),
                )
            }
            _ => Err(Errno::NO_SUCH_CALL),
        }
    }

    /// The size of the guest's `time_t`.
    fn time_bytes(&self, node: usize) -> usize {
        if self.tiles[node].program.as_ref().is_some_and(Program::has_narrow_time) { 4 } else { 8 }
    }

    /// Fills a `struct stat`. Times stay zero, so that runs repeat.
    fn give_status(&mut self, node: usize, address: u32, status: FileStatus) -> Result<u32, Errno> {
        let mut bytes = vec![0; if self.time_bytes(node) == 4 { 60 } else { 80 }];
        bytes[4..8].copy_from_slice(&status.mode.to_le_bytes());
        bytes[16..20].copy_from_slice(&status.size.to_le_bytes());
        self.give_guest(node, address, &bytes)
    }

    fn guest_address(&self, node: usize, address: u32, len: usize) -> Result<u32, Errno> {
        let address = globalise(address, self.tiles[node].core.cpu.id);
        if self.is_memory(address, len) { Ok(address) } else { Err(Errno::BAD_ADDRESS) }
    }

    fn guest_bytes(&mut self, node: usize, address: u32, len: u32) -> Result<Vec<u8>, Errno> {
        let address = self.guest_address(node, address, len as usize)?;
        let mut bytes = vec![0; len as usize];
        self.read(address, &mut bytes).map_or(Err(Errno::BAD_ADDRESS), |()| Ok(bytes))
    }

    fn give_guest(&mut self, node: usize, address: u32, bytes: &[u8]) -> Result<u32, Errno> {
        let address = self.guest_address(node, address, bytes.len())?;
        self.write(address, bytes).map_or(Err(Errno::BAD_ADDRESS), |()| Ok(0))
    }

    fn guest_path(&mut self, node: usize, address: u32) -> Result<Vec<u8>, Errno> {
        let mut path = Vec::new();
        for index in 0..MAX_PATH {
            match self.guest_bytes(node, address.wrapping_add(index), 1)?[0] {
                0 => return Ok(path),
                byte => path.push(byte),
            }
        }
        Err(Errno::NAME_TOO_LONG)
    }
}
