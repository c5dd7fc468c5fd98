"""The commands, options and record fields of release 0.1.0 still work, and its files still open."""

import csv
import json
import os
import re
import shlex
import shutil
import subprocess
import tomllib
from pathlib import Path

import pytest

HERE = Path(__file__).resolve().parent
COREFIELD = Path(os.environ.get("COREFIELD", HERE.parents[1] / "target/debug/corefield")).resolve()
SURFACE = tomllib.loads((HERE / "surface.toml").read_text())
COMMANDS = tomllib.loads((HERE / "commands.toml").read_text())
RECORDS = sorted(HERE.glob("records/*.json"))


def corefield(*words, status=0, **options):
    done = subprocess.run(
        [COREFIELD, *words], cwd=HERE.parent, capture_output=True, text=True, check=False, **options
    )
    assert done.returncode == status, done.stderr
    return done


def words_of(text):
    return set(re.findall(r"[\w.-]+", text))


def fields(value, path=""):
    """The path and the kind of every value in a record that is not null."""
    if isinstance(value, dict):
        return {field for key, item in value.items() for field in fields(item, f"{path}.{key}")}
    if isinstance(value, list):
        return {(path, list), *(field for item in value for field in fields(item, f"{path}[]"))}
    return set() if value is None else {(path, type(value))}


@pytest.mark.parametrize("command", SURFACE["options"])
def test_a_command_has_its_options(command):
    offered = words_of(corefield(*command.split(), "-h").stdout)
    assert set(SURFACE["options"][command]) - offered == set()


@pytest.mark.parametrize("machine", SURFACE["machines"])
def test_a_machine_has_its_keys(machine):
    offered = words_of(corefield("machines", machine).stdout)
    assert set(SURFACE["machines"][machine]) - offered == set()


def test_the_debugger_has_its_commands():
    listing = corefield("debug", "../examples/epiphany/swap/west.s", input="help\n").stdout
    offered = words_of(" ".join(line.split("  ")[0] for line in listing.splitlines()))
    assert set(SURFACE["debugger"]["commands"]) - offered == set()


@pytest.mark.parametrize("name", COMMANDS)
def test_a_commands_record_has_its_fields(name, tmp_path):
    stored = json.loads((HERE / f"records/{name}.json").read_text())
    words = [word.replace("OUT", str(tmp_path)) for word in shlex.split(COMMANDS[name])]
    place = words.index("--") if "--" in words else len(words)
    words[place:place] = ["--record", tmp_path / "record.json"]
    corefield(*words, status=any(it["severity"] == "error" for it in stored["findings"]))

    record = json.loads((tmp_path / "record.json").read_text())
    assert fields(stored) - fields(record) == set()
    assert {it["kind"] for it in stored["findings"]} <= {it["kind"] for it in record["findings"]}


@pytest.mark.parametrize("path", RECORDS, ids=lambda path: path.stem)
def test_a_stored_record_makes_a_page(path, tmp_path):
    stored = json.loads(path.read_text())
    corefield("report", path, "-o", tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    facts = [stored["machine"], *(finding["kind"] for finding in stored["findings"])]
    facts += [stored["cycles"]] if "cycles" in stored else []
    assert [fact for fact in facts if json.dumps(fact) not in page] == []


def test_a_machine_file_gives_its_values_and_their_bases():
    listing = corefield("machines", HERE / "inputs/wide.toml").stdout
    assert listing.startswith("wide: A wide, flat chip\n")
    for line in [
        r"grid.cols +2\b",
        r"mesh.hop +1(\.0)? +assumed: a faster router",
        r"mesh.read_latency +20 +fitted: to a board of ours",
        r"dma.item +3 +sourced: a datasheet",
        r"dma.read_item +10 +derived: from the same",
    ]:
        assert re.search(line, listing), line


def test_a_suppression_file_silences_its_finding():
    words = shlex.split(COMMANDS["race"])
    corefield(*words, "--suppress", HERE / "inputs/known.suppress")


@pytest.mark.parametrize(
    ("name", "summary", "may_differ"),
    [
        # The key of a built-in command's point covers corefield's own executable.
        ("blur", "6 run and 0 reused", {"key", "wall.seconds"}),
        ("replay", "0 run and 3 reused", set()),
    ],
)
def test_a_sweep_gives_the_table_that_the_release_gave(name, summary, may_differ, tmp_path):
    def rows(folder):
        with (folder / f"sweep/{name}.results/results.csv").open() as table:
            return [
                {column: cell for column, cell in row.items() if column not in may_differ}
                for row in csv.DictReader(table)
            ]

    shutil.copytree(HERE, tmp_path, dirs_exist_ok=True)
    assert summary in corefield("sweep", tmp_path / f"sweep/{name}.toml").stderr
    for stored, row in zip(rows(HERE), rows(tmp_path), strict=True):
        assert {column: row.get(column) for column in stored} == stored
