//! Compiles the device program for one size of tile.

use std::{
    fs,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    io,
};

use corefield_epiphany::{Layout, Program};
use corefield_fabric::{Record, interrupt::Scratch, write_file};
use corefield_refine::BackendError;
use corefield_sdk::Sdk;

const NAME: &str = "cholesky.elf";
const SOURCES: [(&str, &str); 2] = [
    ("cholesky.c", include_str!("device/cholesky.c")),
    ("tiles.h", include_str!("device/tiles.h")),
];

/// Code and variables lie below this address, and the tiles from it up.
const BUFFERS: u32 = 0x2000;
const TILES_IN_A_CORE: usize = 5;
const STACK_BYTES: u32 = 0x400;
/// A larger tile has more doublewords than one DMA descriptor can count.
const MAX_TILE: usize = 360;
/// Below this side, a tile's messages cost more than its arithmetic.
const SMALLEST_GOOD_TILE: usize = 8;

/// The side of a tile: `wanted`, or else the largest that fits and leaves work for every core.
pub(super) fn choose_tile(
    layout: &Layout,
    order: usize,
    wanted: Option<usize>,
) -> Result<usize, BackendError> {
    let (name, local) = (layout.name(), layout.local_bytes());
    let room = local.saturating_sub(BUFFERS + STACK_BYTES) as usize;
    let largest = (room / TILES_IN_A_CORE / size_of::<f32>()).isqrt().min(MAX_TILE) & !3;
    let grid = (layout.chip().rows() + layout.chip().cols()) as usize;
    match wanted {
        _ if largest == 0 => Err(format!(
            "the solver needs 12 KiB in each core, and {name} has {} KiB (`local.bytes`)",
            local >> 10
        ))?,
        None => Ok(((order / grid) & !3).max(SMALLEST_GOOD_TILE).min(largest)),
        Some(side) if side.is_multiple_of(4) && (4..=largest).contains(&side) => Ok(side),
        Some(side) => Err(format!(
            "--tile is {side}, but on {name} it must be a multiple of 4 from 4 to {largest}"
        ))?,
    }
}

/// The device program, which is compiled once for each SDK.
pub(super) fn obtain(layout: &Layout, tile: usize) -> Result<Program, BackendError> {
    let sdk = Sdk::locate()
        .map_err(|error| format!("solving on the Epiphany runs compiled C, but {error}"))?;
    let flags = format!(
        "-O2 -g -mfp-mode=round-nearest -fno-tree-vectorize -DTILE={tile} -DBUFFERS={BUFFERS} \
         -Wl,--defsym=__stack_start_={}",
        layout.local_bytes() - 16
    );
    let key = BuildHasherDefault::<DefaultHasher>::new().hash_one((SOURCES, &flags));
    let kept = sdk.cache_folder().join(format!("cholesky-{key:016x}.elf"));
    if let Some(program) =
        fs::read(&kept).ok().and_then(|file| Program::from_bytes(NAME, file).ok())
    {
        return Ok(program);
    }
    let file = compile(&sdk, &flags)
        .map_err(|cause| format!("cannot compile the solver's device program: {cause}"))?;
    let program = Program::from_bytes(NAME, file.clone())?;
    if program.symbol("_end").is_none_or(|end| end > BUFFERS) {
        Err(format!("the solver's device program does not end below {BUFFERS:#x}"))?;
    }
    // With a read-only SDK, it is compiled every time.
    let _ = write_file(&kept, |out| out.write_all(&file));
    Ok(program)
}

/// Gives the record's profile the device program's source, which is in no file.
pub(super) fn quote_sources(record: &mut Record) {
    let files = record.sections.get_mut("profile").and_then(|own| own["files"].as_array_mut());
    for file in files.into_iter().flatten() {
        let path = file["path"].as_str().map(|path| path.trim_start_matches("./"));
        if let Some((_, text)) = SOURCES.iter().find(|(name, _)| Some(*name) == path) {
            file["text"] =
                text.lines().zip(1_u32..).map(|(line, n)| (n.to_string(), line)).collect();
        }
    }
}

fn compile(sdk: &Sdk, flags: &str) -> io::Result<Vec<u8>> {
    let scratch = Scratch::new()?;
    let folder = scratch.path().canonicalize()?;
    for (name, text) in SOURCES {
        fs::write(folder.join(name), text)?;
    }
    let mut gcc = sdk.tool("gcc");
    gcc.current_dir(&folder).env("TMPDIR", &folder).args(flags.split(' '));
    // No temporary name may reach the program, whose source lines appear in the record.
    gcc.arg(format!("-fdebug-prefix-map={}=.", folder.display()));
    gcc.arg("-T").arg(sdk.linker_script("internal"));
    let output = gcc.args([SOURCES[0].0, "-o", NAME, "-le-lib"]).output()?;
    if !output.status.success() {
        return Err(io::Error::other(String::from_utf8_lossy(&output.stderr).trim_end()));
    }
    fs::read(folder.join(NAME))
}
