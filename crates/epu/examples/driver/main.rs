//! Runs library kernels for the NumPy tests and the benchmarks.
//!
//! Each line of standard input is one case in JSON, whose tensors are raw files. Each line of
//! standard output is that case's profile and host time, or its error. `tests/epu/epu_driver.py`
//! is the other end.

mod case;

use std::io::BufRead;

use case::{Case, Outcome};
use corefield_epu::{
    Element, Multiplicand, Rounding, Tensor,
    kernels::{
        self, Convolution, Direction, Interpolation, Pooling, Products, Reduction, Sampling, Sums,
    },
};
use serde_json::json;

fn main() -> Outcome<()> {
    for line in std::io::stdin().lock().lines() {
        let report = Case::new(&line?).and_then(|case| run(&case));
        println!("{}", report.unwrap_or_else(|error| json!({ "error": error.to_string() })));
    }
    Ok(())
}

fn run(case: &Case) -> Outcome<serde_json::Value> {
    let epu = &case.epu;
    match (case.text("kernel")?, case.input_type(0)) {
        (name @ ("gaussian" | "sobel" | "median"), _) => {
            let filter = match name {
                "gaussian" => kernels::gaussian,
                "sobel" => kernels::sobel,
                _ => kernels::median,
            };
            let (input, size) = (case.input(0)?, case.number("size")?);
            case.measure(|[output]| filter(epu, &input, output, size))
        }
        ("fft", _) => {
            let (re, im) = (case.input(0)?, case.input(1)?);
            let ways = [("forward", Direction::Forward), ("inverse", Direction::Inverse)];
            let direction = case.choice("direction", ways)?;
            case.measure(|[x, y]| kernels::fft(epu, [&re, &im], [x, y], direction))
        }
        ("convolve" | "matmul", "int16") => multiply::<i16, i16>(case),
        ("convolve" | "matmul", _) => multiply::<u8, i8>(case),
        (name, "uint8") => any_type::<u8>(case, name),
        (name, "int16") => any_type::<i16>(case, name),
        (name, _) => any_type::<i32>(case, name),
    }
}

fn multiply<A: Multiplicand, W: Multiplicand>(case: &Case) -> Outcome<serde_json::Value> {
    let (epu, a, b) = (&case.epu, case.input::<A>(0)?, case.input::<W>(1)?);
    let products = Products::new().parameters(&case.input(2)?).wide(size_of::<A>() == 2);
    let mut epilogue =
        kernels::requantise(Rounding::HalfEven, case.number("zero_point")?, [A::MIN, A::MAX]);
    let epilogue: &mut dyn FnMut(Sums) -> _ = &mut epilogue;
    if case.text("kernel")? == "matmul" {
        return case.measure(|[output]| {
            kernels::matmul(epu, &a, &b, output, &products, &mut *epilogue).map(drop)
        });
    }
    let convolution =
        Convolution::new(case.window()?).groups(case.number("groups")?).products(products);
    case.measure(|[output]| {
        kernels::convolve(epu, &a, &b, output, &convolution, &mut *epilogue).map(drop)
    })
}

fn any_type<T: Element>(case: &Case, name: &str) -> Outcome<serde_json::Value> {
    let (epu, input): (_, Tensor<T>) = (&case.epu, case.input(0)?);
    match name {
        "add" | "subtract" | "multiply" => {
            let kernel = match name {
                "add" => kernels::add,
                "subtract" => kernels::subtract,
                _ => kernels::multiply,
            };
            let other = case.input(1)?;
            case.measure(|[output]| kernel(epu, &input, &other, output))
        }
        "transpose" => case.measure(|[output]| kernels::transpose(epu, &input, output)),
        "reduce" => {
            let kinds = [("sum", Reduction::Sum), ("max", Reduction::Max), ("min", Reduction::Min)];
            let reduction = case.choice("reduction", kinds)?;
            case.measure::<i32, 1>(|[output]| kernels::reduce(epu, &input, output, reduction))
        }
        "pool" => {
            let kinds = [
                ("max", Pooling::Max),
                ("average", Pooling::Average),
                ("padded", Pooling::AverageWithPadding),
            ];
            let (pooling, window) = (case.choice("pooling", kinds)?, case.window()?);
            case.measure(|[output]| kernels::pool(epu, &input, output, &window, pooling))
        }
        "resize" => {
            let kinds =
                [("nearest", Interpolation::Nearest), ("bilinear", Interpolation::Bilinear)];
            let places = [
                ("half_pixel", Sampling::HalfPixel),
                ("align_corners", Sampling::AlignCorners),
                ("asymmetric", Sampling::Asymmetric),
            ];
            let (interpolation, sampling) =
                (case.choice("interpolation", kinds)?, case.choice("sampling", places)?);
            case.measure(|[output]| kernels::resize(epu, &input, output, interpolation, sampling))
        }
        "histogram" => {
            let (low, width) = (T::from_bits(case.number("low")?), case.number("width")?);
            case.measure(|[output]| kernels::histogram(epu, &input, output, low, width))
        }
        _ => Err(format!("there is no kernel `{name}`").into()),
    }
}
