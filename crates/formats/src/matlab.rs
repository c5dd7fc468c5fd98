//! MATLAB's MAT-files of versions 6 and 7, which Octave, SciPy and R write too.

use std::{
    cell::Cell,
    panic::{self, UnwindSafe},
    sync::Once,
};

use matrw::{MatVariable, MatlabType};

use crate::{
    Matrix, ReadOptions, Reading,
    error::Fault,
    precision,
    sparse::{Entries, for_each_compressed},
    variables::{self, Variable},
};

pub(crate) const MAGIC: &[u8] = b"MATLAB ";
/// Free text, an offset, the version and the byte order.
const HEADER_BYTES: usize = 128;
/// How `matrw` needs the free text to start. SciPy leaves out the comma.
const HEADER_TEXT: &[u8] = b"MATLAB 5.0 MAT-file, ";

pub(crate) fn read(bytes: &[u8], options: &ReadOptions) -> Result<Reading, Fault> {
    if bytes.starts_with(b"MATLAB 7.3") {
        return Err(Fault::new("this MATLAB file has version 7.3; save it with the option -v7"));
    }
    let (mut arrays, mut has_unreadable) = (Vec::new(), false);
    // Each is parsed alone, so that an object which `matrw` does not know spoils nothing else.
    for element in elements(bytes)? {
        let file = [HEADER_TEXT, &bytes[HEADER_TEXT.len()..HEADER_BYTES], element].concat();
        match without_panic(|| matrw::load_matfile_from_u8(&file).ok()).flatten() {
            Some(file) if file.iter().len() > 0 => {
                file.into_iter().for_each(|(name, value)| collect(name, value, &mut arrays));
            }
            _ => has_unreadable = true,
        }
    }
    const UNREADABLE: &str =
        "a variable in the MATLAB file is damaged, or of a kind that cannot be read";
    let chosen = variables::choose(arrays, options);
    match chosen {
        // The one that could not be read may be the one that is meant.
        Ok(array) if has_unreadable && options.name.is_none() => {
            Err(array.fault(&format!("can be chosen with --a-name or --b-name, but {UNREADABLE}")))
        }
        Err(fault) if has_unreadable => Err(fault.with(&format!("; {UNREADABLE}"))),
        chosen => convert(chosen?),
    }
}

/// The bytes of each variable. MATLAB's own data for objects follows them, and is left out.
fn elements(bytes: &[u8]) -> Result<Vec<&[u8]>, Fault> {
    let cut_short = || Fault::new("the MATLAB file is cut short");
    let (header, mut rest) = bytes.split_at_checked(HEADER_BYTES).ok_or_else(cut_short)?;
    let number = |field: &[u8]| {
        let push = |number: usize, &byte: &u8| number << 8 | usize::from(byte);
        if header.ends_with(b"MI") {
            field.iter().fold(0, push)
        } else {
            field.iter().rfold(0, push)
        }
    };
    let (end, mut elements) = (number(&header[116..124]), Vec::new());
    while !rest.is_empty() && bytes.len() - rest.len() != end {
        let length = 8 + number(rest.get(4..8).ok_or_else(cut_short)?);
        let (element, after) = rest.split_at_checked(length).ok_or_else(cut_short)?;
        elements.push(element);
        rest = after;
    }
    Ok(elements)
}

/// Lists the numeric arrays in `value`. A structure's field is named as in `Problem.A`.
fn collect(name: String, value: MatVariable, arrays: &mut Vec<Variable<MatVariable>>) {
    let shape = match value {
        MatVariable::Compressed(inner) => return collect(name, *inner.value, arrays),
        MatVariable::Structure(structure) => {
            for (field, value) in structure.value {
                collect(format!("{name}.{field}"), value, arrays);
            }
            return;
        }
        MatVariable::NumericArray(ref array) => match array.value {
            MatlabType::UTF8(_) | MatlabType::UTF16(_) => return,
            _ => array.dim.clone(),
        },
        MatVariable::SparseArray(ref array) => array.dim.clone(),
        _ => return,
    };
    arrays.push(Variable { name, shape, contents: value });
}

fn convert(variable: Variable<MatVariable>) -> Result<Reading, Fault> {
    let (rows, columns) = variable.size()?;
    let (complex, damaged) = (variable.fault("is complex"), variable.fault("is damaged"));
    match variable.contents {
        MatVariable::NumericArray(array) if array.value_cmp.is_none() => {
            let is_single = matches!(array.value, MatlabType::F32(_));
            let matrix = Matrix::new(rows, columns, to_f64(array.value)).ok_or(damaged)?;
            Ok(Reading::new(matrix, if is_single { precision::SINGLE } else { precision::DOUBLE }))
        }
        MatVariable::SparseArray(array) if array.value_cmp.is_none() => {
            let (mut entries, values) = (Entries::new(rows, columns)?, to_f64(array.value));
            for_each_compressed(
                &array.jc,
                columns,
                values.len().min(array.ir.len()),
                |column, at| entries.add(array.ir[at], column, values[at]),
            )?;
            Ok(Reading::new(entries.finish(), precision::DOUBLE))
        }
        _ => Err(complex),
    }
}

fn to_f64(values: MatlabType) -> Vec<f64> {
    macro_rules! convert {
        ($($variant:ident),*) => {
            match values {
                MatlabType::F64(values) => values,
                MatlabType::BOOL(values) => values.into_iter().map(f64::from).collect(),
                MatlabType::UTF8(_) | MatlabType::UTF16(_) => Vec::new(),
                $(MatlabType::$variant(values) => values.into_iter().map(|it| it as f64).collect(),)*
            }
        };
    }
    convert!(U8, I8, U16, I16, U32, I32, U64, I64, F32)
}

/// What `parse` returns, or `None` if it panics, as `matrw` does on a damaged file.
fn without_panic<T>(parse: impl FnOnce() -> T + UnwindSafe) -> Option<T> {
    thread_local!(static IS_PARSING: Cell<bool> = const { Cell::new(false) });
    static SILENCED: Once = Once::new();
    SILENCED.call_once(|| {
        let usual = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            if !IS_PARSING.get() {
                usual(panic);
            }
        }));
    });
    IS_PARSING.set(true);
    let outcome = panic::catch_unwind(parse).ok();
    IS_PARSING.set(false);
    outcome
}
