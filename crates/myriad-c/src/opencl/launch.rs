//! One run of a kernel, from its arguments to its results.

use std::{collections::BTreeSet, rc::Rc};

use corefield_fabric::{BoxedError, Machine};
use corefield_myriad::{Fault, Leon, Myriad};
use corefield_myriad_ir::{GlobalId, Operation, Placement, Program, Symbol};

use super::{Argument, Kernel, Passing, WorkSizes};
use crate::{
    Cpu, Ended, Image, Place, Surroundings,
    executable::first_line,
    listing::{called, operations},
    services::Runtime,
};

/// The part of a SHAVE's slice that is kept for code and calls. It leaves a group the 100 KiB that
/// Intel's guide gives it.
const RESERVED_BYTES: u64 = 28 << 10;

/// The work items to run.
#[derive(Clone, Debug, Default)]
pub struct Launch {
    /// The items in all, along one, two or three axes.
    pub global_size: Vec<u64>,
    /// Those of a group. By default it is what the kernel requires, or else up to 64 along the first axis.
    pub local_size: Option<Vec<u64>>,
    /// The most SHAVEs to use. By default it is all of them.
    pub shaves: Option<usize>,
}

/// How a launch used the chip.
#[derive(Clone, Copy, Debug)]
pub struct Usage {
    /// Its groups and their items.
    pub sizes: WorkSizes,
    /// The SHAVEs that had groups.
    pub shaves: usize,
    /// A group's local memory.
    pub local_bytes: u64,
    /// The private memory of all of a group's items.
    pub private_bytes: u64,
}

/// What the function that runs groups gets for one argument.
enum Passed {
    /// The address of the array of the argument with this index.
    Address(usize),
    Bytes(Vec<u8>),
    /// Nothing, since it is local memory, of this size.
    Local(u32),
}

impl Kernel {
    /// Runs the kernel. Unless it meets a fault, each array of `arguments` then holds what the kernel
    /// left in it.
    pub fn run(
        &self,
        chip: &mut Myriad,
        machine: &Machine,
        launch: &Launch,
        arguments: &mut [Argument],
        Surroundings { system, engine }: Surroundings,
    ) -> Result<Ended<Usage>, BoxedError> {
        let passed = self.check(arguments)?;
        let sizes =
            WorkSizes::new(&launch.global_size, launch.local_size.as_deref(), self.required_size)?;
        let shaves = launch.shaves.unwrap_or(chip.shave_count());
        if !(1..=chip.shave_count()).contains(&shaves) {
            Err(format!(
                "{} has {} SHAVEs, so it cannot use {shaves}",
                chip.name(),
                chip.shave_count()
            ))?;
        }
        let (program, [local_bytes, private_bytes]) =
            self.sized_program(&passed, &sizes, machine)?;
        let usage =
            Usage { sizes, shaves: sizes.shares(shaves).count(), local_bytes, private_bytes };

        let runtime = Rc::new(Runtime::new(&program, machine, system, None)?);
        let (entry, line) = (self.groups.function, first_line(&program, self.groups.function));
        let image = Image::load(chip, program, runtime.clone(), engine)?;
        let addresses = line.stand_in(|| self.place_arrays(&image, chip, arguments))?;
        let values = self.values(&passed, &addresses);
        let main = async |leon: &mut Leon| {
            runtime.prepare(leon);
            let mut tasks = Vec::new();
            for (shave, share) in sizes.shares(shaves).enumerate() {
                let first =
                    [&[share.end - share.start][..], &sizes.group_ids(share.start)].concat();
                let position =
                    [&first[..], &sizes.local, &sizes.groups, &[sizes.dimensions]].concat();
                let words: Vec<u128> =
                    position.into_iter().map(u128::from).chain(values.clone()).collect();
                let image = Rc::clone(&image);
                tasks.push(line.stand_in(|| {
                    leon.spawn(shave, async move |it| {
                        image.call(Cpu::Shave(it), entry, &words).await
                    })
                }));
            }
            for task in tasks {
                line.stand_in(|| leon.join(task)).await;
            }
        };
        let result = match line.stand_in(|| chip.run_until_exit(main)) {
            Ok(None) => Err("the kernel called `exit`, which OpenCL C does not have")?,
            ran => ran.map(|_| usage),
        };
        for (argument, address) in arguments.iter_mut().zip(addresses).filter(|_| result.is_ok()) {
            if let Argument::Array { bytes, .. } = argument {
                *bytes = line.stand_in(|| image.read(chip, address, bytes.len() as u32));
            }
        }
        Ok(Ended { result, output: runtime.take_output(), warnings: runtime.take_warnings() })
    }

    fn check(&self, arguments: &[Argument]) -> Result<Vec<Passed>, String> {
        if arguments.len() != self.parameters.len() {
            let (needed, given) = (self.parameters.len(), arguments.len());
            return Err(format!("`{}` takes {needed} arguments, not {given}", self.signature()));
        }
        let pairs = self.parameters.iter().zip(arguments).enumerate();
        let check = |(index, (parameter, argument)): (usize, (&super::Parameter, &Argument))| {
            let array = match argument {
                Argument::Numbers(numbers) if parameter.passing == Passing::Local => {
                    return parameter.local_bytes(numbers).map(Passed::Local);
                }
                Argument::Numbers(numbers) => return parameter.encode(numbers).map(Passed::Bytes),
                Argument::Array { .. } => index,
                Argument::Same(earlier) => *earlier,
            };
            match arguments.get(array) {
                Some(Argument::Array { element, .. }) => parameter.check_array(element)?,
                _ => Err(format!("`{parameter}` is given argument {array}, which is no array"))?,
            }
            Ok(Passed::Address(array))
        };
        pairs.map(check).collect()
    }

    /// The program with room for a group, and the sizes of the group's local and private memory.
    fn sized_program(
        &self,
        passed: &[Passed],
        sizes: &WorkSizes,
        machine: &Machine,
    ) -> Result<(Program, [u64; 2]), BoxedError> {
        let mut program = self.program.clone();
        let mut variables = local_variables(&program, self);
        for (passed, buffer) in passed.iter().zip(&self.local_buffers) {
            if let (Passed::Local(bytes), Some(buffer)) = (passed, buffer) {
                program.globals[buffer.0 as usize].bytes = *bytes;
                variables.insert(*buffer);
            }
        }
        let local: u64 =
            variables.iter().map(|it| u64::from(program.globals[it.0 as usize].bytes)).sum();
        let (each, items) = (self.groups.context_bytes, sizes.group_items());
        let contexts = u64::from(each) * u64::from(items);
        let private =
            contexts + u64::from(program.functions[self.groups.function.0 as usize].frame_bytes);
        let slice_kib: u64 = machine.integer("cmx.slice_kib", 0..=u64::from(u32::MAX))?;
        let limit = (slice_kib << 10).saturating_sub(RESERVED_BYTES);
        if local + private > limit {
            let advice = match each {
                0 => String::new(),
                _ => format!(
                    "; each of its {items} items keeps {each} private bytes across a barrier"
                ),
            };
            Err(format!(
                "a work group of `{}` needs {local} bytes of local memory and {private} of private \
                 memory, but a SHAVE has {limit} for both (`cmx.slice_kib` less {} KiB){advice}",
                self.name,
                RESERVED_BYTES >> 10
            ))?;
        }
        program.globals[self.private_memory.0 as usize].bytes = contexts as u32;
        Ok((program, [local, private]))
    }

    /// Copies each array to DDR, and gives its address. Any other argument gets 0.
    fn place_arrays(
        &self,
        image: &Image,
        chip: &mut Myriad,
        arguments: &[Argument],
    ) -> Result<Vec<u32>, Fault> {
        let place = |(parameter, argument): (&super::Parameter, &Argument)| {
            let Argument::Array { bytes, .. } = argument else { return Ok(0) };
            let len = u32::try_from(bytes.len()).unwrap_or(u32::MAX);
            let address = image.allocate(chip, Place::Ddr, &parameter.name, len)?;
            image.write(chip, address, bytes);
            Ok(address)
        };
        self.parameters.iter().zip(arguments).map(place).collect()
    }

    /// The kernel's arguments, cut into the values that the function takes after the group's position.
    fn values(&self, passed: &[Passed], addresses: &[u32]) -> Vec<u128> {
        let mut bytes = passed.iter().flat_map(|passed| match passed {
            Passed::Address(array) => addresses[*array].to_le_bytes().to_vec(),
            Passed::Bytes(bytes) => bytes.clone(),
            Passed::Local(_) => Vec::new(),
        });
        let function = &self.program.functions[self.groups.function.0 as usize];
        let parameters = &function.blocks[0].parameters[super::groups::POSITION_WORDS..];
        let sizes = parameters.iter().map(|value| function.types[value.0 as usize].bytes());
        let value =
            |size| (0..size).zip(&mut bytes).map(|(at, byte)| u128::from(byte) << (8 * at)).sum();
        sizes.map(value).collect()
    }
}

/// The `local` variables that the kernel can reach.
fn local_variables(program: &Program, kernel: &Kernel) -> BTreeSet<GlobalId> {
    let functions = called(program, [kernel.groups.function]).into_iter();
    let all = functions.flat_map(|id| operations(&program.functions[id.0 as usize]));
    let variables = all.filter_map(|operation| match *operation {
        Operation::Address(Symbol::Global(id), _) => Some(id),
        _ => None,
    });
    let is_local = |id: &GlobalId| {
        let variable = &program.globals[id.0 as usize];
        variable.placement == Placement::EachCore && variable.contents.is_none()
    };
    variables.filter(is_local).collect()
}
