//! The demo's EPU section: a Sobel stencil finds the edges of two discs.

use corefield_epu::{Class, Ddr, Epu, kernels};

const HEIGHT: usize = 256;
const WIDTH: usize = 512;
/// The pixels that one character of the sketch stands for.
const CELL: [usize; 2] = [32, 16];

pub fn demo() -> anyhow::Result<String> {
    let within = |at: usize, centre: usize| {
        (at / WIDTH).abs_diff(HEIGHT / 2).pow(2) + (at % WIDTH).abs_diff(centre).pow(2) < 108 * 108
    };
    let pixels =
        (0..HEIGHT * WIDTH).map(|at| 100 * (u8::from(within(at, 140)) + u8::from(within(at, 372))));
    let input = Ddr::from_vec([1, 1, HEIGHT, WIDTH], pixels.collect())?;
    let edges = Ddr::zeros(input.shape())?;

    let epu = Epu::open("q16")?;
    kernels::sobel(&epu, &input, &edges, 3)?;
    let profile = epu.finish()?;

    let mut text = format!(
        "EPU q16: a Sobel stencil finds the edges of two discs, {WIDTH} x {HEIGHT} pixels, in {} cycles\n",
        profile.cycles()
    );
    for (line, row) in (0..HEIGHT).step_by(CELL[0]).enumerate() {
        let mut sketch = String::new();
        for col in (0..WIDTH).step_by(CELL[1]) {
            let cell = edges.region([0..1, 0..1, row..row + CELL[0], col..col + CELL[1]])?;
            sketch.push(if cell.to_vec()?.iter().any(|&edge| edge > 0) { '#' } else { ' ' });
        }
        if let Some(&class) = Class::ALL.get(line.wrapping_sub(1)) {
            sketch += &format!("   {:14}{:>6}", class.name(), profile.cycles_in(class));
        }
        text += &format!("  {}\n", sketch.trim_end());
    }
    Ok(text)
}
