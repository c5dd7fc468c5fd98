//! Passes on to the checker what the host library tells of its copies and its callers.

use std::{collections::HashMap, ffi::OsStr, fs, os::unix::ffi::OsStrExt};

use addr2line::gimli::{self, Dwarf, EndianSlice, LittleEndian};
use corefield_epiphany::Board;
use corefield_observe::Frame;
use object::{Object, ObjectSection, ObjectSymbol};

use crate::protocol::Notice;

const MAX_PROGRAM_BYTES: u64 = 256 << 20;
/// Further callers go without a name.
const MAX_CALLERS: usize = 1000;

/// Remembers the source line of each caller, by its program and address.
#[derive(Default)]
pub(crate) struct Notices {
    callers: HashMap<(Vec<u8>, u32), Vec<Frame>>,
}

impl Notices {
    pub fn forward(&mut self, notice: Notice, chip: &Board) {
        match notice {
            Notice::Copied { address, size, is_write } => {
                chip.note_host_copy(address, size, is_write)
            }
            Notice::Caller { address, program } => {
                let key = (program.to_vec(), address);
                if !self.callers.contains_key(&key) && self.callers.len() < MAX_CALLERS {
                    self.callers.insert(key.clone(), frames(program, address).unwrap_or_default());
                }
                chip.note_host_caller(self.callers.get(&key).map_or(&[], Vec::as_slice));
            }
        }
    }
}

/// The place of the call that returns to `address`, and of each call that was inlined around it.
fn frames(program: &[u8], address: u32) -> Option<Vec<Frame>> {
    let path = OsStr::from_bytes(program);
    fs::metadata(path).ok().filter(|file| file.is_file() && file.len() <= MAX_PROGRAM_BYTES)?;
    let bytes = fs::read(path).ok()?;
    let file = object::File::parse(&*bytes).ok()?;
    // Two back, since ARM marks a return to Thumb code with the lowest bit.
    let call = u64::from(address.checked_sub(2)?);
    let section = |id: gimli::SectionId| {
        let data = file.section_by_name(id.name()).and_then(|section| section.data().ok());
        Ok::<_, gimli::Error>(EndianSlice::new(data.unwrap_or_default(), LittleEndian))
    };
    let context = addr2line::Context::from_dwarf(Dwarf::load(section).ok()?).ok()?;
    let (mut found, mut frames) = (context.find_frames(call).skip_all_loads().ok()?, Vec::new());
    while let Ok(Some(frame)) = found.next() {
        let function = frame.function.and_then(|name| Some(name.raw_name().ok()?.into_owned()));
        let file = frame.location.as_ref().and_then(|place| place.file).map(str::to_owned);
        frames.push(Frame {
            function,
            file,
            line: frame.location.and_then(|place| place.line),
            pc: None,
        });
    }
    if frames.is_empty() {
        let symbol =
            file.symbols().find(|symbol| call.wrapping_sub(symbol.address()) < symbol.size())?;
        let function = symbol.name().ok().map(str::to_owned);
        frames.push(Frame { function, pc: Some(call as u32), ..Frame::default() });
    }
    Some(frames)
}
