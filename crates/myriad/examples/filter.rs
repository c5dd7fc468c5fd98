//! Blurs a frame on its way from a camera to a display, with a 3 x 3 Gaussian in 16-bit vectors.
//!
//!     cargo run --release -p corefield-myriad --example filter -- --machine myriad2
//!
//! The LEON moves bands of rows from the camera to DDR and posts each band's number in a mailbox.
//! A SHAVE takes a number, fetches the band with a row of margin on each side, and blurs it. The
//! LEON sends finished bands to the display in order, while later ones are still coming in.

use std::process::ExitCode;

use corefield_myriad::{
    Buffer, I16x8, Leon, Mailbox, Myriad, Reg, Shave, Sink, Source, Transfer, launch,
};

/// The size of the result. The camera's frame has one more pixel all round.
const WIDTH: usize = 640;
const HEIGHT: usize = 480;
const INPUT_WIDTH: usize = WIDTH + 2;
const BAND_ROWS: usize = 8;
const BANDS: usize = HEIGHT / BAND_ROWS;
const STOP: u32 = u32::MAX;

#[derive(Clone, Copy)]
struct Frames {
    input: Buffer<u8>,
    output: Buffer<u8>,
}

fn main() -> ExitCode {
    launch(|chip: &mut Myriad| {
        let rings = |at: usize| ((at % INPUT_WIDTH).pow(2) + (at / INPUT_WIDTH).pow(2)) / 8;
        let picture: Vec<u8> = (0..INPUT_WIDTH * (HEIGHT + 2)).map(|at| rings(at) as u8).collect();
        let (camera, display) = (chip.source(&picture), chip.sink());
        let frames = Frames { input: chip.ddr(picture.len())?, output: chip.ddr(WIDTH * HEIGHT)? };
        chip.run(async |leon| direct(leon, camera, frames, display).await)?;
        if chip.drain(display) != blur_on_host(&picture) {
            return Err("the chip's picture differs from the host's".into());
        }
        println!("{WIDTH} x {HEIGHT} blurred, at {:.0} frames a second", 1.0 / chip.seconds());
        Ok(())
    })
}

async fn direct(leon: &mut Leon, camera: Source<u8>, frames: Frames, display: Sink<u8>) {
    // Band `b` goes to SHAVE `b % shaves`, so each SHAVE's reports come in order.
    let shaves = leon.shave_count();
    let posts: Vec<_> = (0..shaves).map(|_| (leon.mailbox(), leon.mailbox())).collect();
    for (index, &(orders, reports)) in posts.iter().enumerate() {
        leon.spawn(index, async move |shave| blur_bands(shave, frames, orders, reports).await);
    }
    let mut showing = None;
    leon.copy(camera, frames.input.slice(..2 * INPUT_WIDTH)).await;
    for band in 0..BANDS + shaves {
        let (orders, reports) = posts[band % shaves];
        if band >= shaves {
            let start = leon.receive(reports).await as usize * BAND_ROWS * WIDTH;
            if let Some(ticket) = showing.take() {
                leon.wait(ticket).await;
            }
            let rows = frames.output.slice(start..start + BAND_ROWS * WIDTH);
            showing = Some(leon.start(Transfer::new(rows, display)));
        }
        if band < BANDS {
            let start = (2 + band * BAND_ROWS) * INPUT_WIDTH;
            leon.copy(camera, frames.input.slice(start..start + BAND_ROWS * INPUT_WIDTH)).await;
        }
        leon.send(orders, if band < BANDS { band as u32 } else { STOP }).await;
    }
}

async fn blur_bands(
    shave: &mut Shave,
    frames: Frames,
    orders: Mailbox<u32>,
    reports: Mailbox<u32>,
) {
    let input = shave.alloc::<u8>((BAND_ROWS + 2) * INPUT_WIDTH);
    let output = shave.alloc::<u8>(BAND_ROWS * WIDTH);
    loop {
        let band = shave.receive(orders).await;
        if band == STOP {
            return;
        }
        let row = band as usize * BAND_ROWS;
        shave.copy(frames.input.slice(row * INPUT_WIDTH..).slice(..input.len()), input).await;
        for x in (0..WIDTH).step_by(8) {
            blur_strip(shave, input.slice(x..), output.slice(x..));
            shave.loop_back();
        }
        shave.copy(output, frames.output.slice(row * WIDTH..)).await;
        shave.send(reports, band).await;
    }
}

/// Blurs eight columns of a band. Each row is blurred across once, and then serves three results.
fn blur_strip(shave: &mut Shave, input: Buffer<u8>, output: Buffer<u8>) {
    let across = |shave: &mut Shave, y: usize| {
        let pixels: [Reg<u8, 8>; 3] = [0, 1, 2].map(|x| shave.load(input, y * INPUT_WIDTH + x));
        let widened = pixels.map(|pixels| shave.convert(pixels));
        one_two_one(shave, widened)
    };
    let (mut above, mut middle) = (across(shave, 0), across(shave, 1));
    for y in 0..BAND_ROWS {
        let below = across(shave, y + 2);
        let sum = one_two_one(shave, [above, middle, below]);
        let rounded = shave.add(sum, I16x8::splat(8));
        let mean = shave.shr(rounded, 4);
        let pixels: Reg<u8, 8> = shave.convert(mean);
        shave.store(output, y * WIDTH, pixels);
        (above, middle) = (middle, below);
        shave.loop_back();
    }
}

fn one_two_one(shave: &mut Shave, [first, middle, last]: [I16x8; 3]) -> I16x8 {
    let ends = shave.add(first, last);
    shave.add_product(ends, middle, I16x8::splat(2))
}

fn blur_on_host(picture: &[u8]) -> Vec<u8> {
    const WEIGHTS: [u32; 9] = [1, 2, 1, 2, 4, 2, 1, 2, 1];
    let pixel = |at: usize| {
        let corner = at / WIDTH * INPUT_WIDTH + at % WIDTH;
        let term = |tap: usize| {
            WEIGHTS[tap] * u32::from(picture[corner + tap / 3 * INPUT_WIDTH + tap % 3])
        };
        (((0..9).map(term).sum::<u32>() + 8) / 16) as u8
    };
    (0..WIDTH * HEIGHT).map(pixel).collect()
}
