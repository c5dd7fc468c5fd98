"""Every crate's package holds all that the crate embeds, and completions work."""

import os
import re
import subprocess
import tarfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
COREFIELD = os.environ["COREFIELD"]
INCLUDE = re.compile(r'include(?:_str|_bytes)?!\(\s*"([^"]+)"|#\[path = "([^"]+)"')
# A build script's `env::var(...).join("x")`, and `concat!(env!(...), "/x")`.
BESIDE_MANIFEST = re.compile(r'CARGO_MANIFEST_DIR"\)(?:\?\)\s*\.join\(|,)\s*"/?([^"]+)"')


def embedded(crate):
    """The paths, within `crate` or not, of the files that a build of it reads."""
    for source in [*crate.glob("build.rs"), *crate.glob("src/**/*.rs")]:
        # Tests come last in a file, and an install does not build them.
        text = re.split(r"#\[cfg\((?:doc)?test\)\]\n(?:#\[doc|mod \w+ \{)", source.read_text())[0]
        paths = [source.parent / "".join(names) for names in INCLUDE.findall(text)]
        paths += [crate / name for name in BESIDE_MANIFEST.findall(text)]
        for path in paths:
            files = [file for file in path.rglob("*") if file.is_file()] or [path]
            yield from (os.path.relpath(file, crate) for file in files)


def test_the_packages_hold_all_that_a_build_reads(tmp_path):
    """maturin fills the sdist with the files that `cargo package` lists for each crate."""
    subprocess.run(["maturin", "sdist", "--out", tmp_path], cwd=ROOT, check=True)
    with tarfile.open(next(tmp_path.iterdir())) as sdist:
        packed = {member.name.split("/", 1)[1] for member in sdist if member.isfile()}

    needed = {"Cargo.lock", "README.md", "python/corefield/py.typed"}
    needed |= {str(file.relative_to(ROOT)) for file in ROOT.glob("python/**/*.py")}
    for crate in ROOT.glob("crates/*"):
        # A path that leads out of its crate keeps its `..`, and so is not found.
        needed |= {f"crates/{crate.name}/{file}" for file in embedded(crate)}
    assert needed > {
        "crates/fabric/machines/e16.toml",
        "crates/sdk/sdk/toolchain/build.sh",
        "crates/corefield/src/commands/demo/swap/west.s",
    }
    assert needed - packed == set()


@pytest.mark.parametrize(
    ("typed", "offered"),
    [("sw", "sweep"), ("sweep --sch", "--scheduler"), ("filter --machine q3", "q32")],
)
def test_bash_completes(typed, offered):
    script = f"""
        source <("$0" completions bash)
        COMP_WORDS=(corefield {typed}) COMP_CWORD={len(typed.split())}
        _corefield corefield "${{COMP_WORDS[-1]}}" "${{COMP_WORDS[-2]}}"
        echo "${{COMPREPLY[*]}}"
    """
    assert subprocess.check_output(["bash", "-c", script, COREFIELD], text=True).strip() == offered


@pytest.mark.parametrize("shell", ["zsh", "fish", "elvish", "powershell"])
def test_other_shells_get_a_script(shell):
    assert "scheduler" in subprocess.check_output([COREFIELD, "completions", shell], text=True)
