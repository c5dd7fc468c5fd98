use corefield_epu::{Ddr, Element, Epu, Machine, RunOptions, Shape};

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
