//! `corefield sdk`.

use std::{io::Write, num::NonZeroUsize, os::unix::ffi::OsStrExt, path::PathBuf};

use corefield_sdk::{EnvironmentOptions, InstallOptions, Sdk};

use crate::console::print;

#[derive(clap::Subcommand)]
pub enum Action {
    /// Build the compiler and libraries into the cache folder, or into $COREFIELD_SDK
    Install {
        /// A folder that holds the tarballs of binutils 2.40, GCC 12.2.0 and newlib 3.3.0
        #[arg(long, value_name = "DIR")]
        sources: Option<PathBuf>,
        /// Install this file from `corefield sdk pack`, in place of building the compiler
        #[arg(long, value_name = "FILE.tar.gz", conflicts_with_all = ["sources", "jobs"])]
        from: Option<PathBuf>,
        /// Compilations to run at once [default: one for each processor]
        #[arg(long, value_name = "N")]
        jobs: Option<NonZeroUsize>,
    },
    /// Write the installed SDK to one file, for `corefield sdk install --from` on other machines
    Pack {
        /// The file to make; it must not exist
        #[arg(value_name = "FILE.tar.gz")]
        file: PathBuf,
    },
    /// Print shell exports; use as: eval "$(corefield sdk env)"
    Env {
        /// Make e-gcc behave as it did up to eSDK 2015.1: C names start with `_`, and C is gnu89
        #[arg(long)]
        underscore: bool,
        /// Leave arm-linux-gnueabihf-gcc alone; otherwise that name builds for this machine
        #[arg(long)]
        real_arm_compiler: bool,
    },
}

pub fn run(action: Action) -> anyhow::Result<()> {
    match action {
        Action::Install { sources, from, jobs } => {
            let mut options = InstallOptions::default();
            (options.sources, options.pack, options.jobs) = (sources, from, jobs);
            let sdk = Sdk::install(&options)?;
            sdk.set_default_simulator(&crate::cli::program()?)?;
            let root = sdk.root().display();
            print(format!("The SDK is in {root}\nUse it with: eval \"$(corefield sdk env)\"\n"))
        }
        Action::Pack { file } => {
            Sdk::locate()?.pack(&file)?;
            print(format!("Install it with: corefield sdk install --from {}\n", file.display()))
        }
        Action::Env { underscore, real_arm_compiler } => {
            let mut options = EnvironmentOptions::default();
            (options.underscore, options.real_arm_compiler) = (underscore, real_arm_compiler);
            let mut script = Vec::new();
            for (name, value) in Sdk::locate()?.environment(&crate::cli::program()?, &options) {
                let pieces: Vec<_> = value.as_bytes().split(|&byte| byte == b'\'').collect();
                write!(script, "export {name}='")?;
                script.extend(pieces.join(&br"'\''"[..]));
                script.extend(b"'\n");
            }
            print(script)
        }
    }
}
