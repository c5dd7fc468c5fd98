//! Names the Rust paths that release 0.1.0 promised, so that this stops compiling if one goes.
//!
//! They are the paths in its manual, and the names that rustdoc showed at the top of the crates
//! that `corefield` re-exports.

#![cfg(all(feature = "epiphany", feature = "myriad", feature = "network"))]
#![allow(unused_imports, reason = "to import a name is to test it")]

mod paths {
    use corefield::{
        Chip, Machine, Record, RunOptions,
        cli::{main, program, set_program},
        launch,
    };
    use corefield_fabric::Chip as _;
    use corefield_observe::{
        check::{Detector, Report},
        profile::{Plan, Profiler},
    };
    use corefield_report::launch as _;
}

mod epiphany {
    use corefield::epiphany::{
        Activity, Board, BoardOptions, CoreState, Disassembly, EngineKind, Error, Group, Layout,
        Program, disassemble,
    };
}

mod network {
    use corefield::network::{
        Error, Event, Inference, Model, Precision, Report, Settings, infer, operators,
    };
}

mod offload {
    use corefield::offload::{
        NATIVE, Target, TargetError, Tuning,
        myriad::{PlanError, Residual, Split, solve},
        record_solution, watching_option,
    };
}

mod refine {
    use corefield::refine::{
        Accuracy, Backend, BackendError, Cholesky, Condition, Error, Fallback, Kernel, Method,
        Native, Operand, Options, Path, Pivots, Progress, ProgressCallback, ScaledMatrix, Solution,
        Step, StepKind, Symmetric, Task, Triangle, Warning, Work, backward_error_limit, solve,
        solve_with,
    };

    #[test]
    fn the_manuals_example_solves() -> Result<(), Error> {
        let a = Symmetric::new(&[4.0, 1.0, 1.0, 3.0], 2)?.triangle(Triangle::Lower);
        let solution = Cholesky::new(a, &Options::default())?.solve(&[6.0, 7.0])?;
        let Solution { x, backward_error, condition: _, history: _, path: _, warnings, .. } =
            solution;
        assert!((x[0] - 1.0).abs() < 1e-15 && (x[1] - 2.0).abs() < 1e-15, "{x:?}");
        assert!(backward_error <= backward_error_limit(2) && warnings.is_empty());
        Ok(())
    }
}

#[expect(dead_code, reason = "these only have to compile")]
mod epu {
    use corefield::epu::{
        Accumulator, Anywhere, Block, Chip, Class, Config, Ddr, Edge, Element, Epu, Error,
        ErrorKind, Fixed, Fixed8, Fixed16, Fixed32, Flow, HostVectors, InDdr, InOcm, Integer,
        LocalArray, Machine, Mask, Multiplicand, Neighbours, Ocm, Operand, Order, Patches, Profile,
        Region, Result, Rounding, Route, Run, RunOptions, Scope, Shape, Side, Table, Tensor, Tile,
        Var, Window,
        kernels::{
            Convolution, Direction, Inlet, Interpolation, Mapping, Neighbourhood, Outlet, Place,
            Pooling, Products, Reduction, Sampling, Sums, add, blocks, convolve, copy, fft,
            gaussian, histogram, map, map_many, matmul, median, multiply, pipeline, pool,
            pool_with, reduce, reduce_cores, requantise, resize, sobel, stencil, subtract,
            transpose, zip,
        },
        launch,
    };

    fn chip(epu: &Epu, mask: &Mask) {
        let _ = (Epu::open, Epu::finish, Epu::profile, Epu::reset_peaks, Epu::set_cycles_only);
        let _ = (Epu::scope, Epu::name_phase, Epu::row, Epu::col, epu.config().size);
        let _ = (Epu::allocate::<u8>, Epu::load::<u8>, Epu::store::<u8>);
        let _ = (Epu::copy_in::<u8>, Epu::copy_out::<u8>, Epu::tiles, Epu::runs);
        let _ = (Epu::fetch::<u8>, Epu::write::<u8>, Epu::fetch_all::<u8>, Epu::write_all::<u8>);
        let _ = (Epu::fetch_run::<u8>, Epu::write_run::<u8>, Epu::fetch_tap::<u8>);
        let _ = (Epu::fetch_patches::<u8>, Epu::stage::<u8>, Epu::stage_run::<u8>, Epu::pop::<u8>);
        let _ = (Epu::table::<u8>, Epu::mac::<u8>, Epu::gather::<u8>, Epu::scatter::<u8>);
        let _ = (Flow::new, Flow::border, Flow::stride, Flow::offset, Flow::edge, Mask::any);
        let _ = (epu.when(mask, || 0), epu.unless(mask, || 0), mask.select::<i32>(1, 0));
    }

    fn tensors() {
        type Bytes = Ddr<u8>;
        let _ = (Bytes::region, Bytes::slice, Bytes::step, Bytes::permute, Bytes::expand);
        let _ = (Bytes::reshape, Bytes::strided, Bytes::reinterpret::<i8>, Bytes::shape);
        let _ = (Bytes::zeros, Bytes::steering, Bytes::to_vec, Bytes::into_vec, Bytes::peek);
    }

    fn values(x: &mut Var, array: &mut LocalArray<i32>, sum: &mut Accumulator) {
        type Word = Var<i32>;
        type Real = Var<Fixed32<16>>;
        let _ = (Word::north, Word::south, Word::west, Word::east, Word::neighbours, Word::shifted);
        let _ = (Word::abs, Word::clamp, Word::leading_zeros, Word::widen, Word::cast::<u8>);
        let _ = (Word::saturate::<u8>, Word::fixed_sqrt, Word::fixed_exp, Word::fixed_ln);
        let _ = (Word::fixed_sin_cos, Word::fixed_atan2, Word::sin_cos_turns, Table::<u8>::lookup);
        let _ = (Real::sqrt, Real::exp, Real::ln, Real::atan2, Real::sin_cos);
        let _ = [Word::lt, Word::le, Word::eq, Word::ne, Word::ge, Word::gt].map(|it| it(x, 0));
        let _ = [Word::min, Word::max, Word::saturating_add, Word::hypot].map(|it| it(x, 0));
        let _ = [Word::fixed_mul, Word::fixed_div].map(|it| it(x, 1, 16));
        let _ =
            [Rounding::Floor, Rounding::HalfUp, Rounding::HalfEven].map(|it| x.mul_shift(1, 0, it));
        x.assign(array.get(0));
        array.set(0, 1);
        sum.mac(x, 1);
    }

    fn kernels(sums: Sums) {
        let _ = (Window::new, Window::stride, Window::padding, sums.total.into_low());
        let _ = (Convolution::<u8>::new, Convolution::<u8>::products, Products::parameters);
        let _ = (Products::wide, Place::fetch::<u8>, Neighbourhood::<u8>::centre);
        let _ = (Inlet::<u8>::request, Outlet::<u8>::open, Outlet::<u8>::close);
    }
}

#[expect(dead_code, reason = "these only have to compile")]
mod myriad {
    use corefield::myriad::{
        BoxedError, Buffer, CoreUsage, F16x8, F32, F32x4, Fault, FaultKind, FloatLane, I16x8,
        I32x4, IntegerLane, Lane, Leon, Mailbox, Mask, Mutex, Myriad, Operations, Processor, Reg,
        Region, Shave, Sink, Source, Task, Ticket, Transfer, U8x16, Usage, f16,
        kernels::{Matrix, Sgemm, Tier, add_product, sgemm, sub_outer_product},
        launch,
    };

    fn host(chip: &mut Myriad) {
        let _ = (Myriad::load, Myriad::ddr::<u8>, Myriad::ddr_from::<u8>, Myriad::cmx::<u8>);
        let _ = (Myriad::source::<u8>, Myriad::sink::<u8>, Myriad::drain::<u8>);
        let _ = (Myriad::write::<u8>, Myriad::read::<u8>, Myriad::cycles, Myriad::usage);
        let _ = (Myriad::reset, Myriad::name_phase, chip.run(async |_| ()));
    }

    async fn leon(leon: &mut Leon, buffer: Buffer<u8>) {
        let _ = (Leon::add, Leon::sub, Leon::mul, Leon::div, Leon::sqrt, Leon::abs, Leon::max);
        let _ = (Leon::narrow, Leon::widen, Leon::load::<u8>, Leon::store::<u8>);
        for task in [leon.spawn(0, async |_| ()), leon.spawn_leon(1, async |_| ())] {
            leon.join(task).await;
        }
        let (mutex, mailbox) = (leon.mutex(), leon.mailbox::<u8>());
        let ticket = leon.start(Transfer::new(buffer.slice(..), buffer).then(buffer, buffer));
        leon.wait(ticket).await;
        leon.copy(buffer.rows(0, 1, 1, 1), buffer).await;
        leon.lock(mutex).await;
        leon.unlock(mutex);
        leon.send(mailbox, 0).await;
        leon.receive(mailbox).await;
        leon.until(buffer, 0, |value| value == 1).await;
        leon.pause(1).await;
        leon.now().await;
    }

    fn shave(shave: &mut Shave, x: F32x4, n: I32x4) {
        let _ = (Shave::alloc::<u8>, Shave::load::<u8, 1>, Shave::store::<u8, 1>, Shave::loop_back);
        let _ = [Shave::add, Shave::sub, Shave::mul, Shave::div].map(|it| it(shave, x, x));
        let _ = [Shave::min, Shave::max].map(|it| it(shave, x, x));
        let _ = [Shave::add_product, Shave::sub_product].map(|it| it(shave, x, x, x));
        let _ = [Shave::and, Shave::or, Shave::xor].map(|it| it(shave, n, n));
        let _ = [Shave::shl, Shave::shr].map(|it| it(shave, n, 1));
        let _ = (Shave::sqrt::<f32, 4>, Shave::sum::<f32, 4>, Shave::read::<f32, 4>);
        let _ = (Shave::less::<f32, 4>, Shave::select::<f32, 4>, Shave::convert::<i32, f32, 4>);
        let _ = (shave.shuffle(x, x, [0, 4]), F32x4::splat, F32x4::broadcast::<4>);
        let _ = F32x4::reinterpret::<i32, 4>;
    }
}
