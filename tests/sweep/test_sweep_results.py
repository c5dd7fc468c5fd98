"""Constraints, and what the terminal's table shows."""

import shutil

import pandas as pd
from sweep_support import EXAMPLES

DESIGNS = """command = "filter sobel rings.png"
[grid]
grid.size = [8, 16, 32]
clock_mhz = [1, 2, 4]
--max-cycles = [false, 50]
[columns]
cost = "grid.size^2 + 100 * clock_mhz"
rate = "1e6 * clock_mhz / cycles"
[pareto]
minimize = "cost"
"""


def test_the_cheapest_that_is_fast_enough(project):
    shutil.copy(EXAMPLES / "sweeps/rings.png", project.folder)
    project.write(DESIGNS)
    project.run()
    table = pd.read_parquet(project.folder / "s.results/results.parquet")
    cut_short = table[table["status"] != "ok"]
    assert set(cut_short["outcome"]) == {"cut-short"} and cut_short["cost"].notna().all()
    assert cut_short[["seconds", "rate"]].isna().all(axis=None)

    floor = float(table["rate"].median())
    project.write(DESIGNS + f'require = ["rate >= {floor}", "grid.size < 32"]')
    output = project.run()
    assert f"least cost, with rate >= {floor} and grid.size < 32" in output
    assert "0 run and 18 reused" in output
    meets = (table["rate"] >= floor) & (table["grid.size"] < 32)
    rows = project.rows()
    assert [row["feasible"] == "true" for row in rows] == list(meets)
    best = table[meets]["cost"].idxmin()
    assert [at for at, row in enumerate(rows) if row["pareto"] == "true"] == [best]
    assert table["cost"][best] > table["cost"].min()

    project.write(DESIGNS + 'require = "1 / seconds > 1e12"')
    assert "No point meets 1 / seconds > 1e12." in project.run()
    assert {row["pareto"] for row in project.rows()} == {"false"}


def test_the_terminal_shows_warnings_and_the_users_own_columns(project):
    (project.folder / "ends.s").write_text("mov r0, #0\ntrap 3\n")
    (project.folder / "loops.s").write_text("1: b 1b\n")
    project.write("""command = "run {name}.s"
        [grid]
        name = ["ends", "loops"]
        [columns]
        price = "chip_cores * 1000 + 234"
        """)
    lines = project.run().splitlines()
    assert {"price", "findings"} <= set(lines[0].split())
    assert "16234" in lines[1].split() and "no-exit" not in lines[1]
    assert {"16234", "no-exit"} <= set(lines[2].split())
    assert any(line.startswith("warning: name = loops: no core exited") for line in lines)
    assert "2 points: 2 ok; 1 with warnings" in lines
