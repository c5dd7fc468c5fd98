//! Where the source tarballs come from.

use std::{
    fs::{self, File},
    io,
    path::{self, Path, PathBuf},
    process::Command,
};

use sha2::{Digest, Sha256, Sha512};

use crate::{
    Result,
    error::{Context, refuse},
    files,
};

/// One release, as its makers publish it and as Debian 12 repacks it.
pub(crate) struct Source {
    url: &'static str,
    debian_package: &'static str,
    /// Relative to the root of the file system.
    debian_path: &'static str,
    /// Upstream's tarball, then Debian's. The length tells SHA-256 from SHA-512.
    checksums: [&'static str; 2],
}

// Upstream's checksums are those that Buildroot (binutils, GCC) and Homebrew taps (newlib) record.
pub(crate) const BINUTILS: Source = Source {
    url: "https://ftp.gnu.org/gnu/binutils/binutils-2.40.tar.xz",
    debian_package: "binutils-source",
    debian_path: "usr/src/binutils/binutils-2.40.tar.xz",
    checksums: [
        "a37e042523bc46494d99d5637c3f3d8f9956d9477b748b3b1f6d7dfbb8d968ed\
         52c932e88a4e946c6f77b8f48f1e1b360ca54c3d298f17193f3b4963472f6925",
        "797fbf86910eec8dec1e2815ab3e92b98b9cd8c9ab1a57b216cc97dd90b4df9f",
    ],
};
pub(crate) const GCC: Source = Source {
    url: "https://ftp.gnu.org/gnu/gcc/gcc-12.2.0/gcc-12.2.0.tar.xz",
    debian_package: "gcc-12-source",
    debian_path: "usr/src/gcc-12/gcc-12.2.0-dfsg.tar.xz",
    checksums: [
        "e9e857bd81bf7a370307d6848c81b2f5403db8c7b5207f54bce3f3faac3bde63\
         445684092c2bc1a2427cddb6f7746496d9fbbef05fbbd77f2810b2998f1f9173",
        "50c63ff82919323c25fbbb4a9eae259edc974118a0fb30c905190cb782ec11c2",
    ],
};
pub(crate) const NEWLIB: Source = Source {
    url: "https://sourceware.org/pub/newlib/newlib-3.3.0.tar.gz",
    debian_package: "newlib-source",
    debian_path: "usr/src/newlib/newlib-3.3.0.tar.xz",
    checksums: [
        "58dd9e3eaedf519360d92d84205c3deef0b3fc286685d1c562e245914ef72c66",
        "c6f3a88b9d93420904241b231ca8647303be3bfb3cfef6adc8d1ea9207291033",
    ],
};

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

impl Source {
    /// The tarball: from `given` if there is such a folder, or else from an installed Debian
    /// package, or else downloaded. The SDK keeps a copy of any that is not installed.
    pub(crate) fn obtain(&self, root: &Path, given: Option<&Path>) -> Result<PathBuf> {
        let kept = root.join("sources");
        if let Some(folder) = given {
            let Some(tarball) = self.find_in(folder) else {
                let (name, url) = (file_name(self.url), self.url);
                refuse!("{} does not hold {name}; get it from {url}", folder.display());
            };
            self.verify(&tarball)?;
            if self.find_in(&kept).is_none() {
                let draft = files::fresh_folder(kept.join("partial"))?;
                let copy = draft.join(tarball.file_name().unwrap_or_default());
                fs::copy(&tarball, &copy).at("copy", &tarball)?;
                keep(&copy, &kept)?;
            }
            return path::absolute(&tarball).at("find", &tarball);
        }
        let installed = Path::new("/").join(self.debian_path);
        if installed.is_file() {
            return Ok(installed);
        }
        if let Some(tarball) = self.find_in(&kept) {
            return Ok(tarball);
        }
        let draft = files::fresh_folder(kept.join("partial"))?;
        let tarball = match self.download_debian_package(&draft) {
            Some(tarball) => tarball,
            None => self.download_release(&draft, root)?,
        };
        keep(&tarball, &kept)
    }

    fn find_in(&self, folder: &Path) -> Option<PathBuf> {
        let candidates = [self.url, self.debian_path].map(|path| folder.join(file_name(path)));
        candidates.into_iter().find(|path| path.is_file())
    }

    /// APT checks the package's signature, and needs no root just to download it.
    fn download_debian_package(&self, folder: &Path) -> Option<PathBuf> {
        if !fs::read_to_string("/etc/debian_version").ok()?.starts_with("12.") {
            return None;
        }
        files::note(&format!("Downloading Debian's package {}", self.debian_package));
        let script = r#"apt-get download "$0" && dpkg-deb --extract ./*.deb ."#;
        let mut shell = Command::new("sh");
        files::run_quietly(shell.args(["-c", script, self.debian_package]).current_dir(folder))
            .ok()?;
        Some(folder.join(self.debian_path)).filter(|path| path.is_file())
    }

    fn download_release(&self, folder: &Path, root: &Path) -> Result<PathBuf> {
        files::note(&format!("Downloading {}", self.url));
        let (url, advice) = (self.url, "fetch it by other means, and pass `--sources DIR`");
        let (program, arguments): (_, &[&str]) = if files::find_program("curl", root).is_some() {
            ("curl", &["-fsSL", "--connect-timeout", "30", "--retry", "2", "-o"])
        } else if files::find_program("wget", root).is_some() {
            ("wget", &["-nv", "--timeout=30", "--tries=3", "-O"])
        } else {
            refuse!("cannot download {url}: neither curl nor wget is installed\n{advice}");
        };
        let tarball = folder.join(file_name(self.url));
        files::run_quietly(Command::new(program).args(arguments).arg(&tarball).arg(self.url))
            .or_else(|cause| refuse!("cannot download {url}: {cause}\n{advice}"))?;
        self.verify(&tarball)?;
        Ok(tarball)
    }

    fn verify(&self, tarball: &Path) -> Result<()> {
        for expected in self.checksums {
            let checksum = if expected.len() == 64 { digest::<Sha256> } else { digest::<Sha512> };
            if checksum(tarball).at("read", tarball)? == expected {
                return Ok(());
            }
        }
        refuse!("{} is damaged, or is not the release: its checksum is wrong", tarball.display())
    }
}

/// Moves a finished tarball out of the `partial` folder.
fn keep(tarball: &Path, kept: &Path) -> Result<PathBuf> {
    let destination = kept.join(tarball.file_name().unwrap_or_default());
    fs::rename(tarball, &destination).at("create", &destination)?;
    fs::remove_dir_all(kept.join("partial")).at("tidy", kept)?;
    Ok(destination)
}

fn digest<D: Digest + io::Write>(path: &Path) -> io::Result<String> {
    let mut hasher = D::new();
    io::copy(&mut File::open(path)?, &mut hasher)?;
    Ok(hasher.finalize().iter().map(|byte| format!("{byte:02x}")).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The checksums are FIPS 180's, of "abc" under SHA-512 and of nothing under SHA-256.
    const SAMPLE: Source = Source {
        url: "https://example.invalid/sample-1.tar.gz",
        debian_package: "sample-source",
        debian_path: "usr/src/sample/sample-1-dfsg.tar.xz",
        checksums: [
            "ddaf35a193617abacc417349ae20413112e6fa4e89a97ea20a9eeee64b55d39a\
             2192992a274fc1a836ba3c23a3feebbd454d4423643ce80e2a9ac94fa54ca49f",
            "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855",
        ],
    };

    #[test]
    fn either_tarball_is_taken_from_a_given_folder_and_kept() {
        for (name, contents) in [("sample-1.tar.gz", "abc"), ("sample-1-dfsg.tar.xz", "")] {
            let (root, given) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
            fs::write(given.path().join(name), contents).unwrap();
            let tarball = SAMPLE.obtain(root.path(), Some(given.path())).unwrap();
            assert_eq!(tarball, given.path().join(name));
            assert_eq!(
                SAMPLE.find_in(&root.path().join("sources")).unwrap().file_name().unwrap(),
                name
            );
        }
    }

    #[test]
    fn a_missing_or_damaged_tarball_is_named() {
        let (root, given) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let error = || SAMPLE.obtain(root.path(), Some(given.path())).unwrap_err().to_string();
        assert!(error().contains("does not hold sample-1.tar.gz; get it from https://"));
        fs::write(given.path().join("sample-1.tar.gz"), "ab").unwrap();
        assert!(error().contains("sample-1.tar.gz is damaged"));
        assert!(!root.path().join("sources").exists());
    }
}
