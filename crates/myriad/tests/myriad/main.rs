//! The Myriad model, as a kernel's author meets it.

mod arithmetic;
mod dma;
mod faults;
mod kernels;
mod tasks;
mod timing;

use corefield_fabric::Machine;
use corefield_myriad::{Fault, Myriad, Shave};

/// A Myriad 1 whose SHAVEs start at once, with some `KEY=VALUE` settings.
fn chip_with(settings: &[&str]) -> Myriad {
    let mut machine = Machine::load("myriad1").unwrap();
    machine.set("shave.task_start_cycles=0").unwrap();
    settings.iter().for_each(|setting| machine.set(setting).unwrap());
    Myriad::new(&machine).unwrap()
}

/// Runs `body` on SHAVE 0.
fn on_shave<R: 'static>(
    chip: &mut Myriad,
    body: impl AsyncFnOnce(&mut Shave) -> R + 'static,
) -> Result<R, Fault> {
    chip.run(async |leon| {
        let task = leon.spawn(0, body);
        leon.join(task).await
    })
}
