//! `corefield filter`.

use std::{io::Write, path::PathBuf, process::ExitCode, time::Instant};

use anyhow::Result;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use corefield_epu::{Ddr, Epu, kernels};
use corefield_fabric::{Chip, Record, RunOptions};
use corefield_pictures::{Format, Picture};

#[derive(Clone, Copy, clap::ValueEnum)]
enum Kind {
    /// Edges: the length of the gradient
    Sobel,
    /// Blur
    Gaussian,
    /// Removal of speckle
    Median,
}

#[derive(clap::Args)]
pub struct Arguments {
    /// The filter
    kind: Kind,
    /// A PNG, JPEG or PNM picture, grey or colour
    #[arg(value_name = "IN")]
    input: PathBuf,
    /// The picture to write: .png, .jpg, .pgm, .ppm or .pnm
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    /// The side of the filter's window
    #[arg(long, default_value = "3")]
    #[arg(value_parser = PossibleValuesParser::new(["3", "5", "7"]).try_map(|side| side.parse::<usize>()))]
    size: usize,
    #[command(flatten)]
    options: RunOptions,
}

pub fn run(arguments: Arguments) -> Result<ExitCode> {
    let (started, options) = (Instant::now(), &arguments.options);
    Format::of_name(&arguments.output)?;
    let machine = options.load_machine(Epu::DEFAULT_MACHINE)?;
    let epu = Epu::new(&machine, options)?;
    let mut picture = Picture::read(&arguments.input)?;
    let outcome =
        apply(&epu, &arguments, &mut picture).and_then(|()| Ok(picture.write(&arguments.output)?));

    let mut record = Record::new(machine.name());
    epu.fill_record(&mut record);
    record.note_result(&outcome);
    record.wall.seconds = started.elapsed().as_secs_f64();
    let saved = corefield_report::finish(options, &record);
    outcome?;
    saved?;
    // The picture is the result, so a reader that has gone away loses nothing.
    let _ = writeln!(std::io::stderr(), "{}", epu.summary());
    Ok(ExitCode::SUCCESS)
}

fn apply(epu: &Epu, arguments: &Arguments, picture: &mut Picture) -> Result<()> {
    let shape = [1, picture.colours(), picture.height(), picture.width()];
    let (input, output) = (Ddr::from_vec(shape, picture.planes())?, Ddr::zeros(shape)?);
    match arguments.kind {
        Kind::Sobel => kernels::sobel(epu, &input, &output, arguments.size),
        Kind::Gaussian => kernels::gaussian(epu, &input, &output, arguments.size),
        Kind::Median => kernels::median(epu, &input, &output, arguments.size),
    }?;
    epu.finish()?;
    picture.set_planes(&output.into_vec()?);
    Ok(())
}
