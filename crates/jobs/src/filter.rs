//! Filters a picture on the EPU.

use std::{path::PathBuf, time::Instant};

use anyhow::Result;
use corefield_epu::{
    Ddr, Epu,
    kernels::{self, Filter, Filter::*, Sample},
};
use corefield_fabric::{Chip, FileKind, Record, RunOptions, claim_output};
use corefield_pictures::{Format, Picture, Samples};

use crate::{Error, Finished, one_of};

/// A picture to filter, and where the result goes.
#[derive(Clone, Debug, clap::Args)]
pub struct FilterRequest {
    /// The filter: `sobel` finds edges, `gaussian` blurs, and `median` removes speckle
    #[arg(value_parser = one_of([("sobel", Sobel), ("gaussian", Gaussian), ("median", Median)]))]
    pub kind: Filter,
    /// A PNG, JPEG or PNM picture, grey or colour
    #[arg(value_name = "IN")]
    pub input: PathBuf,
    /// The picture to write: .png, .jpg, .pgm, .ppm or .pnm
    #[arg(short, long, value_name = "OUT")]
    pub output: PathBuf,
    /// The side of the filter's window
    #[arg(long, default_value = "3", value_parser = one_of([("3", 3_usize), ("5", 5), ("7", 7)]))]
    pub size: usize,
    /// The machine, and the other common options.
    #[command(flatten)]
    pub options: RunOptions,
}

/// Filters the picture and writes it. The result is a few lines on where the cycles went.
pub fn filter(request: &FilterRequest) -> crate::Result<Finished<String>> {
    let (started, FilterRequest { input, output, options, .. }) = (Instant::now(), request);
    Format::of_name(output).map_err(Error::other)?;
    claim_output(output, "-o", FileKind::Picture).map_err(Error::other)?;
    let machine = options.load_machine(Epu::DEFAULT_MACHINE)?;
    let epu = Epu::new(&machine, options)?;
    let mut picture = Picture::read(input).map_err(Error::other)?;
    let written = apply(&epu, request, &mut picture).and_then(|()| Ok(picture.write(output)?));
    let mut record = Record::new(machine.name());
    epu.fill_record(&mut record);
    Ok(Finished::new(record, written.map(|()| epu.summary()).map_err(Error::Other), started))
}

fn apply(epu: &Epu, request: &FilterRequest, picture: &mut Picture) -> Result<()> {
    let size = [picture.height(), picture.width()];
    if !picture.has_transparency() {
        let filtered = match picture.planes() {
            Samples::Bytes(it) => Samples::Bytes(read(epu, start(epu, request, size, it)?)?),
            Samples::Words(it) => Samples::Words(read(epu, start(epu, request, size, it)?)?),
        };
        picture.set_planes(&filtered);
    } else if matches!(request.kind, Sobel) {
        // A dark shape on a clear ground shows over white, and a light one over black.
        let over_black = start(epu, request, size, picture.planes_over(0))?;
        let over_white = start(epu, request, size, picture.planes_over(u16::MAX))?;
        let stronger = Ddr::zeros(over_black.shape())?;
        kernels::zip(epu, &over_black, &over_white, &stronger, |black, white| black.max(white))?;
        picture.set_planes(&Samples::Words(read(epu, stronger)?));
    } else {
        let filtered = start(epu, request, size, picture.premultiplied_planes())?;
        picture.set_premultiplied_planes(&read(epu, filtered)?);
    }
    Ok(())
}

/// Filters each of `planes`, which have this many rows and columns, on the chip.
fn start<T: Sample>(
    epu: &Epu,
    request: &FilterRequest,
    [rows, cols]: [usize; 2],
    planes: Vec<T>,
) -> Result<Ddr<T>> {
    let shape = [1, planes.len() / (rows * cols), rows, cols];
    let (input, output) = (Ddr::from_vec(shape, planes)?, Ddr::zeros(shape)?);
    request.kind.apply(epu, &input, &output, request.size)?;
    Ok(output)
}

/// Waits for the chip, and takes its result.
fn read<T: Sample>(epu: &Epu, planes: Ddr<T>) -> Result<Vec<T>> {
    epu.finish()?;
    Ok(planes.into_vec()?)
}
