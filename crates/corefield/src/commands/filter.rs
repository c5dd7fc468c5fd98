//! `corefield filter`.

use std::{io::Write, path::PathBuf, process::ExitCode, time::Instant};

use anyhow::Result;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use corefield_epu::{
    Ddr, Epu,
    kernels::{self, Sample},
};
use corefield_fabric::{Chip, FileKind, Record, RunOptions, claim_output};
use corefield_pictures::{Format, Picture, Samples};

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
    claim_output(&arguments.output, "-o", FileKind::Picture)?;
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
    let filter = Filter { epu, arguments, size: [picture.height(), picture.width()] };
    match arguments.kind {
        _ if !picture.has_transparency() => {
            let filtered = match picture.planes() {
                Samples::Bytes(planes) => Samples::Bytes(filter.read(filter.start(planes)?)?),
                Samples::Words(planes) => Samples::Words(filter.read(filter.start(planes)?)?),
            };
            picture.set_planes(&filtered);
        }
        Kind::Gaussian | Kind::Median => {
            let filtered = filter.start(picture.premultiplied_planes())?;
            picture.set_premultiplied_planes(&filter.read(filtered)?);
        }
        // A dark shape on a clear ground shows over white, and a light one over black.
        Kind::Sobel => {
            let over_black = filter.start(picture.planes_over(0))?;
            let over_white = filter.start(picture.planes_over(u16::MAX))?;
            let stronger = Ddr::zeros(over_black.shape())?;
            kernels::zip(epu, &over_black, &over_white, &stronger, |black, white| {
                black.max(white)
            })?;
            picture.set_planes(&Samples::Words(filter.read(stronger)?));
        }
    }
    Ok(())
}

struct Filter<'a> {
    epu: &'a Epu,
    arguments: &'a Arguments,
    /// The rows and columns of a plane.
    size: [usize; 2],
}

impl Filter<'_> {
    /// Filters each of `planes` on the chip.
    fn start<T: Sample>(&self, planes: Vec<T>) -> Result<Ddr<T>> {
        let Self { epu, arguments: Arguments { kind, size, .. }, size: [rows, cols] } = *self;
        let shape = [1, planes.len() / (rows * cols), rows, cols];
        let (input, output) = (Ddr::from_vec(shape, planes)?, Ddr::zeros(shape)?);
        let filter = match kind {
            Kind::Sobel => kernels::Filter::Sobel,
            Kind::Gaussian => kernels::Filter::Gaussian,
            Kind::Median => kernels::Filter::Median,
        };
        filter.apply(epu, &input, &output, *size)?;
        Ok(output)
    }

    /// Waits for the chip, and takes its result.
    fn read<T: Sample>(&self, planes: Ddr<T>) -> Result<Vec<T>> {
        self.epu.finish()?;
        Ok(planes.into_vec()?)
    }
}
