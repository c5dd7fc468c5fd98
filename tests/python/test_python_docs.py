"""Runs the Python blocks of each page in order, as one program, from a copy of the root's names."""

import re
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).parents[2]
BLOCK = re.compile(r"^( *)```py\w*\n(.*?)^\1```", re.MULTILINE | re.DOTALL)
PATTERNS = "*.md", "docs/**/*.md", "examples/**/*.md", "sdk/**/*.md", "templates/*/*.md"
PAGES = [
    page
    for pattern in PATTERNS
    for page in sorted(REPOSITORY.glob(pattern))
    if BLOCK.search(page.read_text())
]


def program(text):
    """The blocks' code, with every line where it is on the page."""
    lines = [""] * len(text.splitlines())
    for block in BLOCK.finditer(text):
        code = [line.removeprefix(block[1]) for line in block[2].splitlines()]
        first = text.count("\n", 0, block.start(2))
        lines[first : first + len(code)] = code
    return "\n".join(lines)


def test_the_manual_is_among_the_pages():
    assert REPOSITORY / "docs/scripting/python.md" in PAGES


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_python_on_a_page_runs(page, tmp_path, interpreter):
    for name in "docs", "examples", "machines", "templates":
        (tmp_path / name).symlink_to(REPOSITORY / name)
    run = "import sys; exec(compile(sys.argv[1], sys.argv[2], 'exec'))"
    interpreter(run, program(page.read_text()), str(page))
