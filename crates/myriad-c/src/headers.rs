//! corefield's headers for C and OpenCL C, which are built into the program.

use corefield_myriad_compiler::Embedded;

macro_rules! embed {
    ($($name:literal),* $(,)?) => {
        [$(Embedded { name: $name, text: include_str!(concat!("../include/", $name)) }),*]
    };
}

/// Every header, under the name by which a program includes it.
pub(crate) fn headers() -> Vec<Embedded> {
    Vec::from(embed![
        "myriad.h",
        "mv_types.h",
        "OsDrvSvu.h",
        "OsDrvTimer.h",
        "svuCommonShave.h",
        "swcCdma.h",
        "myriad/board.h",
        "myriad/intrinsics.h",
        "myriad/placement.h",
        "myriad/services.h",
        "myriad/sync.h",
        "myriad/vectors.h",
        "opencl/conversions.h",
        "opencl/integers.h",
        "opencl/items.h",
        "opencl/kernel.h",
        "opencl/math.h",
        "opencl/memory.h",
        "opencl/vectors.h",
    ])
}
