//! The options that say how to read a matrix's file, for `solve` and `study`.

use corefield_formats::{DecimalMark, ReadOptions, Shape};

#[derive(clap::Args)]
pub struct MatrixFileArguments {
    /// The array to take for A, from a .npz or .mat file that holds several
    #[arg(long, value_name = "NAME")]
    a_name: Option<String>,
    /// Where a table leaves it open, a comma is the decimal mark
    #[arg(long)]
    decimal_comma: bool,
    /// Where a table leaves it open, a point is the decimal mark
    #[arg(long, conflicts_with = "decimal_comma")]
    decimal_point: bool,
    /// Take the rows of a table in the order of the file, whatever their labels say
    #[arg(long)]
    ignore_labels: bool,
}

impl MatrixFileArguments {
    /// How to read A.
    pub fn options(&self) -> ReadOptions {
        let mut options = ReadOptions::default();
        (options.shape, options.name) = (Shape::Square, self.a_name.clone());
        options.decimal_mark = (self.decimal_comma.then_some(DecimalMark::Comma))
            .or(self.decimal_point.then_some(DecimalMark::Point));
        options.ignore_labels = self.ignore_labels;
        options
    }
}
