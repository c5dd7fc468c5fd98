"""What the sweep's tests share."""

import csv
import os
import subprocess
import time
from pathlib import Path

import psutil

COREFIELD = os.environ["COREFIELD"]
EXAMPLES = Path(__file__).parents[2] / "examples"

# A stand-in for a user's kernel program. It notes each start in the file $STARTS, and its first
# argument says what to do. `gated` waits for the file $GATE.
KERNEL = r"""#!/bin/bash
for word; do [[ $word == --record=* ]] && record=${word#*=}; done
[[ $1 == --help ]] && exec echo "usage: kernel [--depth N]"
echo "$1 $$ $PWD" >>"$STARTS"
case $1 in
fail*) echo "error: it went wrong" >&2; exit 3 ;;
hang) sleep 1000 & echo "child $!" >>"$STARTS"; wait ;;
gated*) until [[ -e $GATE ]]; do sleep 0.05; done ;;
silent) exit ;;
esac
cycles=$(cat weight.txt 2>/dev/null || echo 100)
echo "{\"machine\": \"q8\", \"cycles\": $cycles, \"findings\": []}" >"$record"
"""


class Project:
    """A folder with a sweep file, `s.toml`, and the stand-in kernel."""

    def __init__(self, folder):
        self.folder, self.gate, self.log = folder, folder / "gate", folder / "starts"
        self.environment = {**os.environ, "STARTS": str(self.log), "GATE": str(self.gate)}
        self.log.touch()
        (folder / "kernel").write_text(KERNEL)
        (folder / "kernel").chmod(0o755)

    def write(self, text):
        (self.folder / "s.toml").write_text(text)

    def start(self, *options, program=COREFIELD):
        return subprocess.Popen(
            [program, "sweep", "s.toml", *options],
            cwd=self.folder,
            env=self.environment,
            text=True,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )

    def run(self, *options, status=0):
        process = self.start(*options)
        output = "".join(process.communicate(timeout=120))
        assert process.returncode == status, output
        return output

    def rows(self, results="s.results"):
        with (self.folder / results / "results.csv").open(newline="") as file:
            return list(csv.DictReader(file))

    def starts(self):
        return [line.split() for line in self.log.read_text().splitlines()]

    def started(self):
        return sorted(start[0] for start in self.starts())

    def survivors(self):
        return [start for start in self.starts() if is_running(int(start[1]))]


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def wait_until(condition):
    deadline = time.monotonic() + 90
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def without_host_times(rows):
    return [{k: v for k, v in row.items() if not k.startswith("wall.")} for row in rows]
