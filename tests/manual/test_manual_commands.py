"""Runs the commands in the `sh` blocks of the README and the manual.

Each page is one shell session, in a copy of the repository that also holds the files which the
pages make up, such as `A.mtx`. A comment marks the exceptions. `# not in CI: WHY` skips its command,
or the rest of its block if it stands alone; `# fails` marks a command that must fail. Commands that
install or compile Rust are refused, and so need the first mark. Standard input is empty.
"""

import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnx
import PIL.Image
import pytest
import scipy.io

ROOT = Path(__file__).resolve().parents[2]
COREFIELD = Path(os.environ.get("COREFIELD", ROOT / "target/debug/corefield")).resolve()
SKIP = re.compile(r"#.*\bnot in CI: \w", re.IGNORECASE)
FAILS = re.compile(r"# fails\b", re.IGNORECASE)
PREAMBLE = """set -o pipefail
for tool in sudo apt-get pip cargo; do
    eval "$tool() { echo '$tool needs the mark # not in CI: WHY' >&2; return 1; }"
done
"""


def commands(page):
    """Each command that is to run, with its line."""
    for block in re.finditer(r"^( *)```sh\n(.*?)^\1```$", page, re.MULTILINE | re.DOTALL):
        first, command = page.count("\n", 0, block.start(2)) + 1, ""
        for number, line in enumerate(block[2].splitlines(keepends=True), first):
            command += line.removeprefix(block[1])
            syntax = subprocess.run(
                ["bash", "-n"], input=command.encode(), capture_output=True, check=False
            )
            if line.endswith("\\\n") or syntax.stderr:
                continue
            if SKIP.match(command):
                break
            if command.split("#")[0].strip() and not SKIP.search(command):
                yield number + 1 - command.count("\n"), command
            command = ""
        else:
            assert not command, f"the block at line {first} ends inside a command"


def session(page):
    """A script that stops, and names the line, at the first command with the wrong status."""
    steps = "".join(
        f"{{ {command}}} {'&&' if FAILS.search(command) else '||'} "
        f'{{ echo "line {number}: status $?" >&2; exit 1; }}\n'
        for number, command in commands(page)
    )
    return f"{PREAMBLE}{steps}exit 0\n"


def run(page, folder):
    environment = {**os.environ, "PATH": f"{COREFIELD.parent}:{os.environ['PATH']}"}
    return subprocess.run(
        ["bash", "-c", session(page)],
        cwd=folder,
        env=environment,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
        timeout=300,
        check=False,
    )


def write_samples(folder):
    random = np.random.default_rng(0)
    root = random.standard_normal((24, 24))
    matrix = root @ root.T + np.eye(24)
    scipy.io.mmwrite(folder / "A.mtx", matrix)
    scipy.io.mmwrite(folder / "beam.mtx", matrix[:9, :9])
    np.save(folder / "plate.npy", matrix[:12, :12])

    picture = PIL.Image.fromarray(random.integers(0, 256, (48, 64, 3), np.uint8))
    (folder / "photos").mkdir()
    for name in ("photo.jpg", "cat.jpg", "photos/1.jpg"):
        picture.save(folder / name)
    picture.convert("L").save(folder / "scan.pgm")

    model = onnx.parser.parse_model(
        '<ir_version: 10, opset_import: ["" : 17]> sample (float[1, 3, 32, 32] x) => '
        "(float[1, 8, 30, 30] y) { c = Conv(x, w) y = Relu(c) }"
    )
    weights = random.standard_normal((8, 3, 3, 3), np.float32)
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
    onnx.save(model, folder / "model.onnx")
    np.save(folder / "x.npy", random.standard_normal((1, 3, 32, 32), np.float32))
    np.save(folder / "rows.npy", random.standard_normal((48, 256)).astype(np.float16))

    (folder / "hello.c").write_text('#include <stdio.h>\nint main(void) { puts("hello"); }\n')
    (folder / "work.c").write_text(
        "#include <e-lib.h>\nint main(void) { return !e_get_coreid(); }\n"
    )
    (folder / "host.c").write_text("#include <e-hal.h>\nint main(void) { return e_init(0); }\n")


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    folder = tmp_path_factory.mktemp("checkout")
    unwanted = shutil.ignore_patterns(".*", "target", "build", "crates", "fuzz", "__pycache__")
    shutil.copytree(ROOT, folder, symlinks=True, ignore=unwanted, dirs_exist_ok=True)
    write_samples(folder)
    return folder


PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("examples/*/README.md")])


@pytest.mark.parametrize(
    "path",
    [path for path in PAGES if any(commands(path.read_text()))],
    ids=lambda path: str(path.relative_to(ROOT)),
)
def test_a_pages_commands_work(path, checkout, tmp_path):
    shutil.copytree(checkout, tmp_path / "corefield", symlinks=True)
    result = run(path.read_text(), tmp_path / "corefield")
    assert result.returncode == 0, result.stderr[-4000:]


def test_the_epiphanys_tutorial_shows_what_its_commands_print(checkout, tmp_path):
    page = (ROOT / "docs/epiphany/tutorial.md").read_text()
    shutil.copytree(checkout / "examples", tmp_path / "examples")
    result = run(page, tmp_path)
    shown = "".join(re.findall(r"```text\n(.*?)```", page, re.DOTALL)).splitlines()
    assert shown
    assert set(shown) - set((result.stdout + result.stderr).splitlines()) == set()


def test_the_index_lists_every_page():
    index = ROOT / "docs/README.md"
    listed = {index.parent / name for name in re.findall(r"\]\(([^)#]+)", index.read_text())}
    assert set(ROOT.glob("docs/**/*.md")) - listed == {index}


@pytest.mark.parametrize("path", PAGES, ids=lambda path: str(path.relative_to(ROOT)))
def test_a_pages_links_lead_somewhere(path):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", path.read_text(), flags=re.DOTALL)
    for name, anchor in re.findall(r"\]\((?!\w+:)([^)#\s]*)#?([^)\s]*)\)", prose):
        target = path.parent / name if name else path
        assert target.exists(), name
        if anchor and target.suffix == ".md":
            titles = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]


@pytest.mark.parametrize(
    ("lines", "complaint"),
    [
        ("cd /\n[ $PWD = \\\n  / ]\nfor x in 1 2; do\n  true\ndone", ""),
        ("false  # not in CI: slow\nfalse  # fails: by design\n# Not in CI: slow\nfalse", ""),
        ("true\nfalse && true", "line 3: status 1\n"),
        ("true  # fails", "line 2: status 0\n"),
        ("cargo --version", "cargo needs the mark # not in CI: WHY\nline 2: status 1\n"),
    ],
)
def test_only_a_mark_excuses_a_command(lines, complaint, tmp_path):
    result = run(f"```sh\n{lines}\n```\n", tmp_path)
    assert (result.returncode, result.stderr) == (bool(complaint), complaint)
