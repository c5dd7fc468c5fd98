//! How a service deals with the core that has called it.

use std::{fmt::Display, pin::Pin, rc::Rc};

use corefield_fabric::SourceLine;
use corefield_myriad::{
    Buffer, Fault, FaultKind, Leon, Processor, Shave, Task,
    compiled::{self, Port, Taint, Use},
};
use corefield_myriad_schedule::Core as Kind;

use crate::{Image, loader::Loader};

/// The checker follows this many bytes at a time.
const WIDTH: usize = 16;

/// The core that a task runs on.
pub enum Cpu<'a> {
    /// A LEON.
    Leon(&'a mut Leon),
    /// A SHAVE.
    Shave(&'a mut Shave),
}

impl Cpu<'_> {
    pub(crate) fn kind(&self) -> Kind {
        match self {
            Self::Leon(_) => Kind::Leon,
            Self::Shave(_) => Kind::Shave,
        }
    }

    pub(crate) fn processor(&mut self) -> &mut Processor {
        match self {
            Self::Leon(leon) => leon,
            Self::Shave(shave) => shave,
        }
    }

    pub(crate) fn reborrow(&mut self) -> Cpu<'_> {
        match self {
            Self::Leon(leon) => Cpu::Leon(leon),
            Self::Shave(shave) => Cpu::Shave(shave),
        }
    }
}

/// Why a service does not return to its caller.
#[derive(Debug)]
pub enum Stop {
    /// The run ends with a fault.
    Fault(Fault),
    /// The function that the core was given ends, with all that it has called.
    EndTask,
    /// The whole program ends, with this status.
    Exit(i32),
}

impl From<Fault> for Stop {
    fn from(fault: Fault) -> Self {
        Self::Fault(fault)
    }
}

/// A service under way. It gives the bits of the call's result.
pub type ServiceFuture<'a> = Pin<Box<dyn Future<Output = Result<u128, Stop>> + 'a>>;

/// The functions that the simulator provides to a program.
pub trait Services {
    /// Runs the service of that number in the program's list.
    ///
    /// It begins once all other cores have caught up, so what it does before it awaits is atomic.
    /// While it runs, [`SourceLine::caller`] is the user's line that made the call.
    fn call<'a>(&'a self, core: Core<'a>, service: u32, arguments: &'a [u128])
    -> ServiceFuture<'a>;

    /// Whether a service only takes time: it writes nothing, always gives the same result, and keeps
    /// no other core waiting for good. A loop that calls it can still be found to be endless.
    fn is_passive(&self, _service: u32) -> bool {
        false
    }
}

/// The core that has called a service. Its reads and writes are checked, and take no time.
pub struct Core<'a> {
    cpu: Cpu<'a>,
    port: Port,
    image: &'a Rc<Image>,
    line: SourceLine,
}

impl<'a> Core<'a> {
    pub(crate) fn new(mut cpu: Cpu<'a>, image: &'a Rc<Image>, line: SourceLine) -> Self {
        Self { port: cpu.processor().port(), cpu, image, line }
    }

    /// Its DMA, mutexes, mailboxes and clock.
    pub fn processor(&mut self) -> &mut Processor {
        self.cpu.processor()
    }

    /// The LEON, if it is one.
    pub fn leon(&mut self) -> Option<&mut Leon> {
        if let Cpu::Leon(leon) = &mut self.cpu { Some(leon) } else { None }
    }

    /// Which SHAVE it is, if it is one.
    pub fn shave(&self) -> Option<usize> {
        if let Cpu::Shave(shave) = &self.cpu { Some(shave.index()) } else { None }
    }

    /// The user's line that made the call, perhaps through a library.
    pub fn line(&self) -> SourceLine {
        self.line
    }

    /// The program that it runs.
    pub fn image(&self) -> &Rc<Image> {
        self.image
    }

    /// A fault at that line.
    pub fn fault(&self, kind: FaultKind, message: impl Display) -> Fault {
        Fault::at(kind, self.line, message)
    }

    fn locate(&self, address: u32, len: u32, writes: bool) -> Result<u32, Fault> {
        let place = self.image.loaded.space.check(address, len, writes);
        place.map_err(|complaint| self.fault(FaultKind::BadAccess, complaint))
    }

    /// The parts in which the checker is told of an access, if there is a checker.
    fn parts(&self, start: u32, len: u32) -> impl Iterator<Item = (u32, u32)> {
        let end = if self.image.loaded.parameters.is_checked { start + len } else { start };
        (start..end).step_by(WIDTH).map(move |at| (at, (end - at).min(WIDTH as u32)))
    }

    fn load(&self, address: u32, len: u32, purpose: Option<Use>) -> Result<Vec<u8>, Fault> {
        let start = self.locate(address, len, false)?;
        for (at, len) in self.parts(start, len) {
            let taint = self.port.load((self.line, 0), at, len);
            purpose.inspect(|&purpose| self.port.reveal((self.line, 0), taint, purpose));
        }
        let mut bytes = vec![0; len as usize];
        self.port.memories().read(start, &mut bytes);
        Ok(bytes)
    }

    /// Reads memory.
    pub fn read(&self, address: u32, len: u32) -> Result<Vec<u8>, Fault> {
        self.load(address, len, None)
    }

    /// Reads memory. To the checker, all that its last writer did first then comes before.
    pub fn read_atomic(&self, address: u32, len: u32) -> Result<Vec<u8>, Fault> {
        self.port.declare_poll(self.line);
        self.read(address, len)
    }

    /// Reads memory that is to leave the chip. The checker reports bytes that nobody wrote.
    pub fn output(&self, address: u32, len: u32) -> Result<Vec<u8>, Fault> {
        self.load(address, len, Some(Use::Output))
    }

    /// Reads a string, without its closing zero.
    pub fn read_string(&self, address: u32) -> Result<Vec<u8>, Fault> {
        let bytes = (address..=u32::MAX).map(|at| self.output(at, 1).map(|byte| byte[0]));
        bytes.take_while(|byte| byte != &Ok(0)).collect()
    }

    /// Writes memory.
    pub fn write(&self, address: u32, data: &[u8]) -> Result<(), Fault> {
        let len = u32::try_from(data.len()).unwrap_or(u32::MAX);
        let start = self.locate(address, len, true)?;
        for (at, len) in self.parts(start, len) {
            self.port.store((self.line, 0), at, len, Taint::NONE);
        }
        self.port.memories().write(start, data);
        Ok(())
    }

    /// A handle with which DMA may read some memory, or write it.
    pub fn buffer(&self, address: u32, len: u32, writes: bool) -> Result<Buffer<u8>, Fault> {
        let place = self.image.loaded.space.check(address, len, writes);
        let refuse =
            |why| self.fault(FaultKind::DmaOutOfBounds, format_args!("DMA is refused: {why}"));
        Ok(compiled::buffer(place.map_err(refuse)?, len))
    }

    /// Adds `bytes` to the end of the heap and gives their address, unless DDR is full.
    pub fn grow_heap(&self, bytes: u32) -> Option<u32> {
        Loader { loaded: &self.image.loaded, memories: self.port.memories() }.grow_heap(bytes)
    }

    /// Starts the function at an address on a SHAVE. Only a LEON can.
    pub fn start_shave(
        &mut self,
        index: usize,
        address: u32,
        arguments: Vec<u128>,
    ) -> Result<Task<Vec<u128>>, Fault> {
        let Some(function) = self.image.function_at(address) else {
            let message =
                format!("it starts SHAVE {index} at {address:#010x}, where there is no function");
            return Err(self.fault(FaultKind::BadAccess, message));
        };
        let Cpu::Leon(leon) = &mut self.cpu else {
            return Err(self.fault(FaultKind::Misuse, "only a LEON can start a SHAVE"));
        };
        let image = Rc::clone(self.image);
        Ok(leon.spawn(index, async move |shave| {
            image.call(Cpu::Shave(shave), function, &arguments).await
        }))
    }
}
