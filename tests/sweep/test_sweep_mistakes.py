"""Mistakes in sweep files and machine files are refused with their line and the nearest name."""

import re
import subprocess

import pytest
from sweep_support import COREFIELD

FILTER = 'command = "filter sobel a.png"\n'
SOLVE = 'command = "solve A.mtx"\n[grid]\nmachine = "myriad1"\n'
GRID = FILTER + '[grid]\nmachine = "q8"\n'

SWEEPS = [
    ('comand = "filter"', 1, "did you mean `command`?"),
    (FILTER + "[gird]\nmachine = 1", 2, "did you mean `grid`?"),
    (FILTER, 1, "needs a [grid]"),
    ("format = 2\nnew = 1", 1, "format 1"),
    ('format = "1"', 1, "with no quotes"),
    (GRID + "grid.size =\u00a08", 4, "no-break space"),
    ("timeout = -1\n" + GRID, 1, "`timeout` must be a number of seconds"),
    (GRID + "timeout = 5", 4, "`timeout` belongs above the first table"),
    (GRID + "ocm.byts = [1]", 4, "did you mean `ocm.bytes`?"),
    (GRID + "[grid.ocm]\nbyts = [1]", 5, "did you mean `ocm.bytes`?"),
    (GRID + "border = [2]", 4, "did you mean `grid.border`?"),
    (GRID + "seed = [1, 2]", 4, "a run's seed is `--perturb`"),
    ('command = "host ./kernal"\n[grid]\n--perturb = 1', 1, "did you mean `kernel`?"),
    (GRID + "--sise = [3]", 4, "did you mean `--size`?"),
    (FILTER + '[grid]\nmachines = ["q8"]', 3, "did you mean `machine`?"),
    (FILTER + '[grid]\nmachine = [\n"q8",\n"q61"]', 5, "did you mean `q16`?"),
    (FILTER + '[grid]\nmachine = "e16"', 3, "this needs epu"),
    (GRID + "grid.size = [\n8,\n0]", 6, "`grid.size` is 0, but it must be a whole number from 1"),
    (GRID + 'ocm.bytes = "8M"', 4, "must be a whole number"),
    (GRID + "ddr.efficiency = nan", 4, "a finite number"),
    (GRID + "grid.size = []", 4, "has no values"),
    (GRID + "grid.size = [8, 8]", 4, "the value 8 twice"),
    (GRID + "grid.size = { from = 8, to = 4 }", 4, "`from` is above its `to`"),
    (GRID + "grid.size = { from = 1, to = 4, step = 0 }", 4, "`step` must be above 0"),
    (GRID + "grid.size = { from = 1, to = 4, stpe = 1 }", 4, "did you mean `step`?"),
    (GRID + "--perturb = { from = 1, to = 1e15 }", 4, "past 100000 points"),
    (GRID + "--size = [3, 4]", 4, "invalid value '4'"),
    (GRID + "shave.count = 4", 4, "each family needs a [[grid]] of its own"),
    (GRID + "--report = '../x.html'", 4, "takes a plain name"),
    (SOLVE + "shave.count = [4, 16]", 4, "slice"),
    (SOLVE + "--method = 'mixd'", 4, "did you mean `mixed`?"),
    (SOLVE + "split = ['3+5']", 4, "did you mean `--split`?"),
    ('command = "solve A.mtx"\n[grid]\nshave.count = 4', 3, "needs a simulated chip"),
    (GRID.replace("filter", "fliter"), 1, "did you mean `filter`?"),
    (GRID.replace("sobel", "sobol"), 1, "did you mean `sobel`?"),
    (GRID.replace("a.png", "b.png"), 1, "no file `b.png`; did you mean `a.png`?"),
    (GRID.replace("a.png", "a.png --machine q8"), 1, "give `machine` under [grid]"),
    (GRID.replace("a.png", "{picture}") + "pictur = 'a.png'", 4, "did you mean `picture`?"),
    (GRID.replace("a.png", "{picture}") + "picture = ['a.png', 'c.png']", 4, "no file `c.png`"),
    (GRID.replace("a.png", "{machin}"), 1, "did you mean `machine`?"),
    ('command = "./kernel"\n[grid]\n--dpeth = 1', 3, "did you mean `--depth`?"),
    ('command = "./a.png"\n[grid]\n--perturb = 1', 1, "is not executable"),
    (GRID + "[columns]\narea = 'grid.sise^2'", 5, "did you mean `grid.size`?"),
    (GRID + "[columns]\narea = '2 *'", 5, "expected a number or a name"),
    (GRID + "[columns]\ncycles = '2'", 5, "a column `cycles` already"),
    (GRID + "[pareto]\nrequire = 'cycles = 3'", 5, "it needs one of < <="),
    (GRID + "[pareto]\nrequire = '1 < cycles < 3'", 5, "one comparison only"),
    (GRID + "[pareto]\nrequire = 'secnds < 3'", 5, "did you mean `seconds`?"),
    (GRID + "[pareto]\nconstraints = 'seconds < 3'", 5, "constraints are `require`"),
    (GRID + "[pareto]\nminimum = ['cycles']", 5, "did you mean `minimize`?"),
    (GRID + "[pareto]\nminimize = ['cylces']", 5, "did you mean `cycles`?"),
]


@pytest.mark.parametrize(("text", "line", "advice"), SWEEPS)
def test_a_sweep_with_a_mistake_runs_nothing(project, text, line, advice):
    (project.folder / "a.png").touch()
    (project.folder / "A.mtx").touch()
    project.write(text)
    error = project.run(status=1)
    assert error.startswith(f"error: s.toml:{line}: ")
    assert advice in error
    assert not (project.folder / "s.results").exists()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_sweep_saved_on_windows_and_its_ranges(project, encoding):
    text = GRID + "ddr.efficiency = { from = 0.1, to = 0.3, step = 0.1 }\n--check = [true, false]\n"
    (project.folder / "a.png").touch()
    (project.folder / "s.toml").write_text(text, encoding=encoding, newline="\r\n")
    found = re.findall(r"efficiency=(\S+)( --check)?", project.run("--dry-run"))
    assert found == [(x, check) for x in ["0.1", "0.2", "0.3"] for check in [" --check", ""]]


def describe(folder, text):
    (folder / "m.toml").write_text(text)
    words = [COREFIELD, "machines", "m.toml"]
    return subprocess.run(words, cwd=folder, capture_output=True, text=True, check=False)


MACHINES = [
    ('format = 1\nextend = "e16"', 2, "did you mean `extends`?"),
    ('format = "1"', 1, "with no quotes"),
    ("```toml", 1, "Markdown"),
    ("format = 1\nextends = \u201ce16\u201d", 2, "curly quotes"),
    ('extends = "e-16"', 1, "did you mean `e16`?"),
    ('[grid]\nextends = "e16"', 2, "above the first table"),
    ('extends = "e16"\nfamily = "epu"', 2, 'must be "epiphany"'),
    ('extends = "e16"\n[grid]\nrwos = 2', 3, "did you mean `grid.rows`?"),
    ('extends = "e16"\n[grid]\nhop = 2', 3, "did you mean `mesh.hop`?"),
    ('extends = "e16"\n[grid]\nname = "x"', 3, "`name` belongs above the first table"),
    ('extends = "e16"\nmesh.hop = { valeu = 2, assumed = "x" }', 2, "did you mean `value`?"),
    ('extends = "e16"\ngrid.first_core = 0xFFF', 2, "the mesh ends at 63"),
    ('extends = "e16"\nlocal.banks = 3', 2, "equal banks"),
    ('extends = "e1"\ngrid.rows = 2', 2, "a single core"),
    ('extends = "q16"\ngrid.size = 2.5', 2, "a whole number"),
    ('extends = "myriad1"\nshave.count = 9', 2, "slice"),
    ('extends = "myriad1"\ncmx.slice_kib = 48', 2, "slice"),
    ('extends = "myriad1"\ncmx.slice_kib = 32', 2, "code"),
    ('extends = "myriad1"\ncmx.slices = 256', 2, "tiles"),
]


@pytest.mark.parametrize(("text", "line", "advice"), MACHINES)
def test_a_machine_with_a_mistake(tmp_path, text, line, advice):
    error = describe(tmp_path, text).stderr
    assert error.startswith(f"error: m.toml:{line}: ")
    assert advice in error


@pytest.mark.parametrize("base", ["e16", "q16", "myriad1"])
def test_every_parameter_refuses_what_makes_no_sense(tmp_path, base):
    listing = describe(tmp_path, f'extends = "{base}"').stdout.split("Parameters:\n")[1]
    keys = [line.split()[0] for line in listing.splitlines()]
    assert len(keys) > 20
    for key in keys:
        for value in ["-1", "nan", "1e18", '"fast"']:
            error = describe(tmp_path, f'extends = "{base}"\n{key} = {value}').stderr
            assert error.startswith(f"error: m.toml:2: `{key}` is {value}, but "), error


# The TOML parser goes on after a first error, and must survive what it then meets.
@pytest.mark.parametrize("text", ["==\n[.", "={=.\n" + "." * 59 + "\0 \0=" + "." * 20 + "s p}\n["])
def test_text_with_one_syntax_error_after_another(project, text):
    project.write(text)
    assert re.match(r"error: s\.toml:\d: ", project.run(status=1))
    assert re.match(r"error: m\.toml:\d: ", describe(project.folder, text).stderr)
