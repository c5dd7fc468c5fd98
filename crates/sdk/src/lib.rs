//! Builds and locates the Epiphany cross compiler and its libraries.
//!
//! The SDK lives in the user's cache folder, in the layout of the vendor's eSDK. The compiler is
//! built once, by [`Sdk::install`]. Everything else comes from files embedded in this crate, and
//! is rebuilt in seconds whenever those have changed.

mod embedded;
mod environment;
mod error;
mod files;
mod libraries;
mod pack;
mod prerequisites;
mod sources;
mod staging;
mod toolchain;

use std::{
    env, fs,
    path::{self, Path, PathBuf},
    process::Command,
};

pub use environment::EnvironmentOptions;
pub use error::{Result, SdkError};

use error::{Context, refuse};

/// How to build the compiler.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct InstallOptions {
    /// A folder that holds the three source tarballs, so that nothing is downloaded.
    pub sources: Option<PathBuf>,
    /// A file from [`Sdk::pack`], to install in place of building the compiler.
    pub pack: Option<PathBuf>,
    /// How many compilations to run at once. The default is one for each processor.
    pub jobs: Option<std::num::NonZeroUsize>,
}

/// An installed SDK.
#[derive(Clone, Debug)]
pub struct Sdk {
    root: PathBuf,
}

impl Sdk {
    /// Finds the installed SDK, and rebuilds its libraries if they are stale.
    ///
    /// It lies in `$COREFIELD_SDK`, or else in `corefield/sdk` under the user's cache folder.
    pub fn locate() -> Result<Self> {
        let sdk = Self { root: default_root()? };
        if !toolchain::is_current(&sdk.root) {
            let root = sdk.root.display();
            refuse!(
                "no current Epiphany compiler is installed in {root}; run `corefield sdk install`"
            );
        }
        libraries::refresh(&sdk.root)?;
        Ok(sdk)
    }

    /// Builds whatever is missing or stale, carrying on from where an earlier attempt stopped.
    pub fn install(options: &InstallOptions) -> Result<Self> {
        let root = default_root()?;
        files::check_usable_by_make(&root)?;
        fs::create_dir_all(&root).at("create", &root)?;
        if let Some(pack) = &options.pack {
            pack::install(&root, pack)?;
            libraries::adopt(&root)?;
        } else {
            toolchain::install(&root, options)?;
            libraries::install(&root)?;
        }
        Ok(Self { root })
    }

    /// Writes the SDK to a new file, for [`InstallOptions::pack`] on another machine.
    pub fn pack(&self, file: &Path) -> Result<()> {
        pack::write(&self.root, file)
    }

    /// The SDK's folder: the value of `EPIPHANY_HOME`.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// A command that runs a tool of the cross toolchain, such as `gcc` or `objdump`.
    pub fn tool(&self, name: &str) -> Command {
        Command::new(self.root.join(format!("tools/e-gnu/bin/epiphany-elf-{name}")))
    }

    /// The path of the linker script `internal`, `fast`, `legacy` or `private`.
    pub fn linker_script(&self, name: &str) -> PathBuf {
        self.root.join(format!("bsps/current/{name}.ldf"))
    }

    /// A folder in which to keep compiled programs. It is emptied whenever the libraries change.
    pub fn cache_folder(&self) -> PathBuf {
        libraries::cache(&self.root)
    }

    /// GCC's `gcc.c-torture/execute` folder, unpacked from the compiler's sources on first use.
    pub fn torture_tests(&self) -> Result<PathBuf> {
        let folder = self.root.join("gcc-tests");
        let _lock = files::lock(&self.root)?;
        if !folder.exists() {
            let tarball = sources::GCC.obtain(&self.root, None)?;
            let draft = files::fresh_folder(self.root.join("gcc-tests.partial"))?;
            // Some tests include files from gcc.dg.
            let mut tar = Command::new("tar");
            tar.arg("-xf").arg(tarball).arg("-C").arg(&draft);
            tar.args(["--strip-components=3", "--no-same-owner", "--wildcards"]);
            tar.args(["*/gcc/testsuite/gcc.c-torture/execute", "*/gcc/testsuite/gcc.dg"]);
            files::run_quietly(&mut tar)?;
            fs::rename(&draft, &folder).at("create", &folder)?;
        }
        Ok(folder.join("gcc.c-torture/execute"))
    }
}

/// The tarball of newlib's sources. If Debian's package is not installed, it is downloaded into
/// `folder`, which must exist.
pub fn newlib_tarball(folder: &Path) -> Result<PathBuf> {
    let _lock = files::lock(folder)?;
    sources::NEWLIB.obtain(folder, None)
}

fn variable(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

/// The user's cache folder.
pub fn user_cache() -> Option<PathBuf> {
    let configured = variable("XDG_CACHE_HOME").filter(|path| path.is_absolute());
    configured.or_else(|| Some(env::home_dir()?.join(".cache")))
}

fn default_root() -> Result<PathBuf> {
    let root = variable("COREFIELD_SDK").or_else(|| Some(user_cache()?.join("corefield/sdk")));
    let Some(root) = root else {
        refuse!("there is no home folder to hold the SDK; set COREFIELD_SDK to a folder")
    };
    Ok(path::absolute(&root).at("find", &root)?.components().collect())
}
