//! A kernel for the Myriad: `y = a * x + y` on every SHAVE. Copy this folder and change it.
//!
//!     cargo run -- --machine myriad2 --record run.json

use std::process::ExitCode;

use corefield_myriad::{Buffer, F32x4, Myriad, Shave, Transfer, launch};

const BLOCK: usize = 4096;
const LEN: usize = 24 * BLOCK;
const A: f32 = 0.5;

fn main() -> ExitCode {
    launch(|chip: &mut Myriad| {
        let input: Vec<f32> = (0..LEN).map(|at| at as f32).collect();
        let x = chip.ddr_from(&input)?;
        let y = chip.ddr_from(&vec![1.0; LEN])?;

        chip.run(async |leon| {
            for index in 0..leon.shave_count() {
                leon.spawn(index, async move |shave| saxpy(shave, x, y).await);
            }
        })?;

        let expected: Vec<f32> = input.iter().map(|x| A * x + 1.0).collect();
        if chip.read(y) != expected {
            return Err("the chip's result differs from the host's".into());
        }
        println!("{LEN} elements are right");
        Ok(())
    })
}

/// One SHAVE's share of the blocks.
async fn saxpy(shave: &mut Shave, x: Buffer<f32>, y: Buffer<f32>) {
    let local_x = shave.alloc::<f32>(BLOCK);
    let local_y = shave.alloc::<f32>(BLOCK);
    for start in (shave.index() * BLOCK..LEN).step_by(shave.shave_count() * BLOCK) {
        let (x, y) = (x.slice(start..start + BLOCK), y.slice(start..start + BLOCK));
        let ticket = shave.start(Transfer::new(x, local_x).then(y, local_y));
        shave.wait(ticket).await;
        for at in (0..BLOCK).step_by(4) {
            let x: F32x4 = shave.load(local_x, at);
            let y: F32x4 = shave.load(local_y, at);
            let sum = shave.add_product(y, F32x4::splat(A), x);
            shave.store(local_y, at, sum);
        }
        shave.copy(local_y, y).await;
    }
}
