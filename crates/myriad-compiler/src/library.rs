//! The C library, which is newlib with the glue in this crate's `libc` folder.
//!
//! A file of the library is compiled when a program first needs a name that it defines, and its
//! LLVM text is kept in the cache.

use std::{
    io::{self, Write},
    path::PathBuf,
    process::{Command, Stdio},
    sync::Once,
};

use rustc_hash::FxHashMap;

use crate::{
    Embedded, Error, Source,
    cache::{self, Cache},
    clang::{Clang, write_all},
    llvm::Module,
};

macro_rules! glue {
    ($($file:literal),*) => {
        [$(Embedded { name: concat!("glue/", $file), text: include_str!(concat!("../libc/", $file)) }),*]
    };
}

/// What is added to newlib's sources.
const GLUE: &[Embedded] = &glue![
    "include/_newlib_version.h",
    "include/math.h",
    "include/newlib.h",
    "include/sys/lock.h",
    "include/time.h",
    "arithmetic.c",
    "atomics.c",
    "fma.c",
    "memory.c",
    "services.h",
    "start.c",
    "system.c",
    "time.c"
];

/// Each line has a file, its options, a colon and the names that it defines.
const INDICES: [&str; 2] = [include_str!("../libc/libc.txt"), include_str!("../libc/libm.txt")];

/// The library is built small, because a SHAVE's code must fit its slice. `-fno-builtin` keeps
/// clang from turning a function into a call of itself.
const FLAGS: &str = "-Os -std=gnu11 -fno-builtin -fno-strict-aliasing -fwrapv -ffp-contract=off \
    -D_COMPILING_NEWLIB -D_IEEE_LIBM -DHAVE_MMAP=0 -DNO_EXEC -DMALLOC_ALIGNMENT=16 -DINTERNAL_NEWLIB -Wno-int-conversion \
    -Wno-implicit-function-declaration -Wno-incompatible-pointer-types -Wno-implicit-int";

fn explain_wait() {
    static EXPLAINED: Once = Once::new();
    let message = "Compiling the parts of the C library that this program is the first to use";
    // A closed standard error is no reason to stop.
    EXPLAINED.call_once(|| drop(writeln!(io::stderr(), "{message}")));
}

/// The text of the headers on which every member depends.
pub(crate) fn glue_headers<'a>() -> impl Iterator<Item = &'a str> {
    GLUE.iter().filter(|file| file.name.ends_with(".h")).map(|file| file.text)
}

/// The folder of the library's sources and headers, which is unpacked on first use.
pub(crate) fn unpack(cache: &Cache) -> Result<PathBuf, Error> {
    let identity = cache::digest(GLUE.iter().flat_map(|file| [file.name, file.text]));
    cache.folder(&format!("newlib-{identity}"), |folder| {
        let tarball = corefield_sdk::newlib_tarball(&cache.root).map_err(|cause| {
            let advice = "C for the Myriad needs newlib 3.3.0; install Debian's newlib-source";
            Error::Setup(format!("{cause}\n{advice}"))
        })?;
        let mut tar = Command::new("tar");
        tar.arg("-xf").arg(&tarball).arg("-C").arg(folder).stdin(Stdio::null());
        tar.args(["--strip-components=2", "--no-same-owner", "--wildcards"]);
        // clang has better ones of these two headers.
        tar.args(["--exclude=stdatomic.h", "--exclude=tgmath.h"]);
        let parts = "libc/ctype libc/errno libc/include libc/locale libc/misc libc/reent libc/search \
            libc/signal libc/stdio libc/stdlib libc/string libc/syscalls libc/time libm/common \
            libm/complex libm/math";
        tar.args(parts.split(' ').map(|part| format!("*/newlib/{part}")));
        let cause = match tar.output() {
            Ok(output) if output.status.success() => return write_all(folder, GLUE),
            Ok(output) => String::from_utf8_lossy(&output.stderr).trim_end().to_owned(),
            Err(cause) => format!("cannot run tar: {cause}"),
        };
        Err(Error::Setup(format!("cannot unpack {}: {cause}", tarball.display())))
    })
}

/// Supplies the names that a program uses and does not define.
pub(crate) struct Library<'a> {
    clang: &'a Clang,
    /// The request's own library, which comes before the C library.
    pub embedded: Vec<Module>,
    /// The file and the options that give each name.
    members: FxHashMap<&'static str, &'static str>,
}

impl<'a> Library<'a> {
    pub fn new(clang: &'a Clang, files: &[Embedded]) -> Result<Self, Error> {
        let embedded = files.iter().map(|&Embedded { name, text }| {
            let key = cache::digest([&clang.identity, &clang.headers_identity, name, text]);
            let source = Source::Text { name: name.into(), text: text.into(), is_library: true };
            let compile = || clang.compile_library(&source, &[], true);
            clang.cache.text(&format!("{key}.ll"), compile).map(Module::new)
        });
        let lines = INDICES.iter().flat_map(|index| index.lines());
        let members = lines
            .filter(|line| !line.starts_with('#'))
            .filter_map(|line| line.split_once(':'))
            .flat_map(|(member, names)| names.split_whitespace().map(move |name| (name, member)));
        let (embedded, members) = (embedded.collect::<Result<_, _>>()?, members.collect());
        Ok(Self { clang, embedded, members })
    }

    /// The member of the C library that defines a name.
    pub fn member(&self, name: &str) -> Option<&'static str> {
        self.members.get(name).copied()
    }

    pub fn load(&self, member: &str) -> Result<Module, Error> {
        let clang = self.clang;
        let glue = GLUE.iter().find(|file| file.name == member).map_or("", |file| file.text);
        let key = cache::digest([&clang.identity, FLAGS, member, glue]);
        let text = clang.cache.text(&format!("{key}.ll"), || {
            explain_wait();
            let mut words = member.split_whitespace();
            let source = Source::File(clang.newlib.join(words.next().unwrap_or_default()));
            let common = format!("-I{}", clang.newlib.join("libm/common").display());
            let flags: Vec<_> = FLAGS.split(' ').chain([common.as_str()]).chain(words).collect();
            clang.compile_library(&source, &flags, false)
        });
        text.map(Module::new)
    }
}
