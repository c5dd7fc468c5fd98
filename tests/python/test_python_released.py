"""The Python names of release 0.1.0 still work, and its run records load whole."""

import inspect
import json
from functools import reduce
from pathlib import Path

import corefield
import pytest

RELEASED = Path(__file__).parents[1] / "released"


def is_kept(name, *parameters):
    *owners, last = name.split(".")
    owner = reduce(getattr, owners, corefield)
    if not parameters:
        # The field of a dataclass may be no more than an annotation.
        classes = getattr(owner, "__mro__", ())
        return hasattr(owner, last) or any(last in inspect.get_annotations(it) for it in classes)

    offered = inspect.signature(getattr(owner, last)).parameters
    by_position = [
        it.name
        for it in offered.values()
        if it.kind == it.POSITIONAL_OR_KEYWORD and it.name != "self"
    ]
    wanted = list(parameters[: parameters.index("*")] if "*" in parameters else parameters)
    return by_position[: len(wanted)] == wanted and {*parameters} <= {*offered, "*"}


def test_every_released_name_takes_its_parameters():
    lines = (RELEASED / "python-names.txt").read_text().splitlines()[1:]
    assert len(lines) > 200
    assert [line for line in lines if not is_kept(*line.split())] == []


@pytest.mark.parametrize("path", sorted(RELEASED.glob("records/*.json")), ids=lambda it: it.stem)
def test_a_stored_record_loads_whole(path):
    stored, record = json.loads(path.read_text()), corefield.Record.load(path)
    assert {name: record.get(name) for name in stored} == stored
