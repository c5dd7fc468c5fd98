use corefield_epu::{Ddr, Element, Epu, Machine, RunOptions, Shape, Tile, Var};

pub fn chip_with(name: &str, settings: &[&str], options: &RunOptions) -> Epu {
    let mut machine = Machine::load(name).unwrap();
    settings.iter().for_each(|setting| machine.set(setting).unwrap());
    Epu::new(&machine, options).unwrap()
}

pub fn chip(name: &str, settings: &[&str]) -> Epu {
    chip_with(name, settings, &RunOptions::default())
}

pub fn random<T: Element>(rng: &mut fastrand::Rng, shape: Shape) -> Ddr<T> {
    let elements = (0..shape.iter().product()).map(|_| T::from_bits(rng.i32(..)));
    Ddr::from_vec(shape, elements.collect()).unwrap()
}

/// 0, 1, 2 and so on, in row-major order.
pub fn counting(shape: Shape) -> Ddr<i32> {
    Ddr::from_vec(shape, (0..).take(shape.iter().product()).collect()).unwrap()
}

/// What the array's cores hold, row by row.
pub fn grid<T: Element>(epu: &Epu, value: &Var<T>) -> Vec<T> {
    let size = epu.config().size;
    let tile = epu.allocate([1, 1, size, size]).unwrap();
    epu.write(&tile, Tile::default(), value).unwrap();
    tile.peek().unwrap()
}
