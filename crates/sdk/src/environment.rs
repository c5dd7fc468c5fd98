//! The environment in which eSDK programs build and run.

use std::{
    env,
    ffi::OsString,
    fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    process,
};

use crate::{Result, Sdk, error::Context};

/// Which generation of tools the environment offers.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct EnvironmentOptions {
    /// Make `e-gcc` behave as it did up to eSDK 2015.1: a leading underscore, and gnu89.
    pub underscore: bool,
    /// Leave `arm-linux-gnueabihf-gcc` alone, where otherwise it would build for this machine.
    pub real_arm_compiler: bool,
}

impl EnvironmentOptions {
    /// The options with which this process's own environment was made, or else the defaults.
    pub fn inherited() -> Self {
        let path = env::var_os("PATH").unwrap_or_default();
        let holds = |folder| env::split_paths(&path).any(|entry| entry.ends_with(folder));
        Self {
            underscore: holds("tools/e-gnu/bin-underscore"),
            real_arm_compiler: holds("tools/host/bin") && !holds("tools/stand-ins"),
        }
    }
}

impl Sdk {
    /// The variables that eSDK programs expect, given this process's own.
    ///
    /// `corefield` is the executable that a directly started host program runs as its simulator.
    pub fn environment(
        &self,
        corefield: &Path,
        options: &EnvironmentOptions,
    ) -> Vec<(&'static str, OsString)> {
        let programs = [
            ("tools/e-gnu/bin-underscore", options.underscore),
            ("tools/e-gnu/bin", true),
            ("tools/host/bin", true),
            ("tools/stand-ins", !options.real_arm_compiler),
        ];
        let programs = programs.iter().filter(|(_, wanted)| *wanted).map(|(folder, _)| *folder);
        let libraries = ["tools/host/lib/native", "tools/host/lib"];
        vec![
            ("COREFIELD", corefield.into()),
            ("EPIPHANY_HOME", self.root.clone().into()),
            ("EPIPHANY_HDF", self.root.join("bsps/current/platform.hdf").into()),
            ("PATH", self.prepend(programs, env::var_os("PATH"))),
            ("LD_LIBRARY_PATH", self.prepend(libraries, env::var_os("LD_LIBRARY_PATH"))),
        ]
    }

    /// Makes `corefield` the simulator for hosts that are started without [`Sdk::environment`].
    pub fn set_default_simulator(&self, corefield: &Path) -> Result<()> {
        let link = self.root.join("tools/host/libexec/corefield");
        if fs::read_link(&link).is_ok_and(|target| target == corefield) {
            return Ok(());
        }
        let draft = link.with_extension(process::id().to_string());
        symlink(corefield, &draft).and_then(|()| fs::rename(&draft, &link)).at("create", &link)
    }

    /// A search path that starts with `folders` of the SDK, and holds no others of its.
    fn prepend<'a>(
        &self,
        folders: impl IntoIterator<Item = &'a str>,
        old: Option<OsString>,
    ) -> OsString {
        let old = old.filter(|path| !path.is_empty());
        let others = old.iter().flat_map(env::split_paths);
        let others = others.filter(|folder| !folder.starts_with(self.root.join("tools")));
        let all: Vec<PathBuf> =
            folders.into_iter().map(|folder| self.root.join(folder)).chain(others).collect();
        env::join_paths(all).expect("an SDK's path holds no colon")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn search_paths_do_not_grow_or_gain_the_current_folder() {
        let sdk = Sdk { root: "/sdk".into() };
        let path = |old: &str| sdk.prepend(["tools/new"], Some(old.into()));
        assert_eq!(path("/sdk/tools/old:/bin:/sdk/tools/new"), "/sdk/tools/new:/bin");
        assert_eq!(path(""), "/sdk/tools/new");
    }
}
