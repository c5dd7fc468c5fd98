//! The fast paths against the plain reference, which issues every operation, on generated layers.

use corefield_fabric::Machine;
use corefield_graph::{
    curve::{Curve, Function},
    graph::{Binary, Clamp, Conv, Fold, Graph, Key, MatMul, Operation, Primitive, Slide, Value},
    reference::evaluate,
    tensor::{DType, Tensor},
};
use corefield_myriad::{Myriad, Usage};
use fastrand::Rng;

use crate::{
    kernels::{Ddr, Resources},
    lower::{Location, lower},
};

/// One operation on constants.
struct Case {
    primitive: Primitive,
    operands: Vec<Tensor>,
    shape: Vec<usize>,
    clamp: Clamp,
}

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Reference,
    Fast,
    CyclesOnly,
}

impl Case {
    fn output(&self) -> Value {
        Value::new(DType::F32, &self.shape, Key::default())
    }

    /// The float run's values, before the clamp.
    fn expected(&self) -> Vec<f32> {
        let operands: Vec<&Tensor> = self.operands.iter().collect();
        evaluate(&self.primitive, &operands, &self.output()).unwrap().floats().into_owned()
    }

    fn run(&self, machine: &Machine, is_wide: bool, mode: Mode) -> (Vec<f32>, u64, Usage) {
        let mut graph = Graph::default();
        let inputs = self.operands.iter().map(|own| graph.add_constant(own.clone())).collect();
        let (primitive, output) = (self.primitive.clone(), graph.values.len());
        graph.values.push(self.output());
        graph.operations.push(Operation {
            primitive,
            inputs,
            output,
            clamp: self.clamp,
            nodes: vec![0],
        });
        graph.outputs.push(("y".to_owned(), output));
        let lowered = lower(&graph, &[], &vec![is_wide; graph.values.len()]);

        let mut chip = Myriad::new(machine).unwrap();
        chip.set_cycles_only(mode == Mode::CyclesOnly);
        if mode == Mode::Reference {
            chip.count_all_registers();
        }
        let place = |buffer: &crate::lower::Allocation| {
            let place = chip.ddr(buffer.length * buffer.storage.bytes()).unwrap();
            buffer.contents.iter().for_each(|own| buffer.storage.write(&mut chip, place, own));
            place
        };
        let ddr: Ddr = lowered.buffers.iter().map(place).collect();
        let resources =
            Resources { shaves: chip.shave_count(), cmx_bytes: chip.cmx_free_bytes()[0] };
        for kernel in lowered.layers.into_iter().flat_map(|layer| layer.kernels) {
            chip.run(async |leon| kernel.run(leon, &ddr, resources).await).unwrap().unwrap();
        }
        let Location::Ddr(stored) = lowered.outputs[0] else { panic!("the chip did no work") };
        let found = stored.storage.read(&chip, stored.locate(&ddr), &self.output());
        (found.floats().into_owned(), chip.cycles(), chip.usage())
    }
}

fn noise(random: &mut Rng, shape: &[usize]) -> Tensor {
    // Some are so small that their products are subnormal in fp16.
    let mut draw = || (2.0 * random.f32() - 1.0) * if random.u8(..8) == 0 { 1e-3 } else { 1.0 };
    Tensor::float(shape, (0..shape.iter().product()).map(|_| draw()).collect())
}

fn slide(random: &mut Rng, longest: usize) -> Slide {
    let kernel = random.choice([1, 1, 2, 3, 3, 5, 18]).unwrap();
    let stride = random.choice([1, 1, 1, 2, 2, 3, 9, 40]).unwrap();
    let (dilation, output) =
        (random.choice([1, 1, 1, 2, 7]).unwrap(), random.usize(1..=longest.div_ceil(stride)));
    let window = (kernel - 1) * dilation + 1;
    let [pad_before, after] = [(); 2].map(|()| random.usize(..=(kernel - 1) / 2));
    let input = (output - 1) * stride + window - pad_before - after;
    Slide { input, output, kernel, stride, dilation, pad_before }
}

fn generate(random: &mut Rng) -> Case {
    let longest = random.choice([9, 40, 300]).unwrap();
    let slides @ [down, across] = [slide(random, 6), slide(random, longest)];
    let (batch, clamps) = (random.usize(1..=2), [Clamp::NONE, Clamp { low: 0.0, high: 0.7 }]);
    let dims = [
        random.usize(1..20),
        random.choice([1, 7, 64, 700]).unwrap(),
        random.choice([1, 1, 5, 33]).unwrap(),
    ];
    let fold = random.choice([Fold::Sum, Fold::Max]).unwrap();
    let (primitive, shapes, shape): (_, Vec<Vec<usize>>, Vec<usize>) = match random.u8(..10) {
        0..4 => {
            let (groups, most) = random.choice([(1, 20), (1, 20), (2, 5), (13, 1)]).unwrap();
            let [channels, filters] = [(); 2].map(|()| groups * random.usize(1..=most));
            let weights = vec![filters, channels / groups, down.kernel, across.kernel];
            (
                Primitive::Conv(Conv { batch, channels, filters, groups, slides }),
                vec![vec![batch, channels, down.input, across.input], weights, vec![filters]],
                vec![batch, filters, down.output, across.output],
            )
        }
        4 | 5 => {
            let ([rows, depth, _], columns, transposed) =
                (dims, random.usize(1..=longest), random.bool());
            (
                Primitive::MatMul(MatMul { batch, rows, depth, columns, transposed }),
                vec![vec![batch, rows, depth], vec![batch, depth * columns], vec![columns]],
                vec![batch, rows, columns],
            )
        }
        6 => (
            Primitive::Pool { fold, slides: slides.to_vec() },
            vec![vec![dims[0], down.input, across.input]],
            vec![dims[0], down.output, across.output],
        ),
        7 => (
            Primitive::Reduce { fold, dims, factor: 1.0 },
            vec![dims.to_vec()],
            vec![dims[0], dims[2]],
        ),
        8 => (Primitive::Softmax(dims), vec![dims.to_vec()], dims.to_vec()),
        _ => {
            let other = dims.map(|size| if random.bool() { size } else { 1 });
            (Primitive::Binary(Binary::Sub), vec![dims.to_vec(), other.to_vec()], dims.to_vec())
        }
    };
    let takes_clamp =
        matches!(primitive, Primitive::Conv(_) | Primitive::MatMul(_) | Primitive::Binary(_));
    let operands = shapes.iter().map(|shape| noise(random, shape)).collect();
    Case { primitive, operands, shape, clamp: clamps[usize::from(takes_clamp && random.bool())] }
}

fn machine(random: &mut Rng) -> Machine {
    let mut machine = Machine::load(random.choice(["myriad1", "myriad2"]).unwrap()).unwrap();
    // Small slices cut windows into many chunks, and uneven ones lay buffers across RAM tiles.
    let settings = [
        "cmx.code_kib=127",
        "cmx.code_kib=90",
        "cmx.tile_kib=8",
        "shave.count=3",
        "shave.branch_cycles=0",
        "cmx.own_slice_cycles=21",
    ];
    settings.iter().filter(|_| random.u8(..4) == 0).for_each(|own| machine.set(own).unwrap());
    machine
}

#[test]
fn the_fast_paths_give_the_bits_and_the_counts_of_issuing_every_operation() {
    for seed in 0..150 {
        let mut random = Rng::with_seed(seed);
        let (case, machine, is_wide) =
            (generate(&mut random), machine(&mut random), random.u8(..3) == 0);
        let [plain, fast, counted] = [Mode::Reference, Mode::Fast, Mode::CyclesOnly]
            .map(|mode| case.run(&machine, is_wide, mode));
        let bits = |values: &[f32]| values.iter().map(|value| value.to_bits()).collect::<Vec<_>>();
        assert!(bits(&plain.0) == bits(&fast.0), "seed {seed}");
        assert_eq!((plain.1, &plain.2), (fast.1, &fast.2), "seed {seed}");
        assert_eq!((plain.1, &plain.2), (counted.1, &counted.2), "seed {seed}");
        assert!(plain.2.shaves.iter().all(|shave| shave.spills == 0), "seed {seed}");

        let expected = case.expected();
        let finite = expected.iter().filter(|own| own.is_finite());
        let bound =
            finite.fold(0.0, |peak, own| own.abs().max(peak)) * if is_wide { 1e-5 } else { 1e-2 };
        for (&found, &expected) in fast.0.iter().zip(&expected) {
            let expected = case.clamp.apply(expected.into()) as f32;
            assert!(
                found == expected || (found - expected).abs() <= bound,
                "seed {seed}: {found} for {expected}"
            );
        }
    }
}

#[test]
fn elementary_functions_are_within_a_few_parts_in_a_million() {
    use Function::{Atan, Cos, Erf, Exp, Expm1, Log, Log1p, Sin, Sqrt, Tanh};
    let sizes = (-1400..300).map(|tenths| 2_f32.powf(tenths as f32 / 10.0));
    let sizes = sizes.chain([0.0, f32::INFINITY, f32::NAN]);
    let x: Vec<f32> = sizes.flat_map(|size| [size, -size]).collect();
    let functions = [Atan, Cos, Erf, Exp, Expm1, Log, Log1p, Sin, Sqrt, Tanh];
    let applied = functions.map(|own| (Curve::of(|x| x.apply(own)), matches!(own, Sin | Cos)));
    let powers = [-3.0, 0.3, 7.0].map(|power| (Curve::of(|x| x.with(Binary::Pow, power)), false));
    for (curve, is_periodic) in applied.into_iter().chain(powers) {
        let (operands, shape) = (vec![Tensor::float(&[x.len()], x.clone())], vec![x.len()]);
        let case = Case {
            primitive: Primitive::Curve(curve.clone()),
            operands,
            shape,
            clamp: Clamp::NONE,
        };
        let (found, _, usage) = case.run(&Machine::load("myriad2").unwrap(), true, Mode::Reference);
        assert!(usage.shaves.iter().all(|shave| shave.spills == 0), "{curve:?}");
        for ((x, found), expected) in x.iter().zip(found).zip(case.expected()) {
            // A sine's error is absolute near its zeros, and subnormal numbers have fewer digits.
            let scale =
                expected.abs().max(if is_periodic { x.abs().min(1.0) } else { 0.0 }).max(1e-32);
            let agrees = found == expected || found.is_nan() && expected.is_nan();
            assert!(
                agrees || (found - expected).abs() <= 5e-6 * scale,
                "{curve:?} of {x:e}: {found:e} for {expected:e}"
            );
        }
    }
}
