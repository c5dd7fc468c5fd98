"""What the profiler's tests share: running corefield, and a few small programs."""

import json
import os
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
COREFIELD = os.environ.get("COREFIELD", str(ROOT / "target/debug/corefield"))
MANDELBROT = ROOT / "examples/profile/mandelbrot.c"
# The samples in conftest.py that have a profile.
PROFILED = ["e16", "e1024", "host", "e16-solve", "filter", "network", "q8-solve", "myriad"]

# Core (0,0) counts down, sends 64 doublewords by DMA two cores east, and then sets a flag there.
SENDER = """\
_start: mov     r0, #1000
count:  sub     r0, r0, #1
        bne     count
send:   mov     r1, #8
        movt    r1, %low(descriptor)
        movts   dma0config, r1
wait:   movfs   r1, dma0status
        lsl     r1, r1, #28
        bne     wait
        mov     r1, #0x3000
        movt    r1, #0x80a0
        str     r1, [r1]
        trap    3
        .data
        .balign 8
descriptor:
        .word   0x63, 0x00080008, 0x00010040, 0, 0x2000, 0x80a04000
"""
RECEIVER = """\
_start: mov     r1, #0x3000
poll:   ldr     r0, [r1]
        sub     r0, r0, #0
        beq     poll
        mov     r0, #0
        trap    3
"""


def corefield(*arguments, folder=None, status=0):
    command = [COREFIELD, *map(str, arguments)]
    done = subprocess.run(
        command, cwd=folder, check=False, capture_output=True, text=True, timeout=120
    )
    assert done.returncode == status, done.stderr
    return done


class Run:
    """One profiled command, with its record and its page."""

    def __init__(self, folder, name, *arguments, status=0):
        self.path, self.page = folder / f"{name}.json", folder / f"{name}.html"
        command, *rest = arguments
        outputs = ("--record", self.path, "--report", self.page)
        self.stderr = corefield(command, *outputs, *rest, folder=folder, status=status).stderr
        self.record = json.loads(self.path.read_text())
        self.profile = self.record.get("profile")

    def by_cause(self, item):
        """The causes that took any of the cycles of a core, a function or a line."""
        causes = zip(self.profile["causes"], item["cycles"], strict=True)
        return {cause["name"]: cycles for cause, cycles in causes if cycles}

    def named(self, section, name):
        return next(item for item in self.profile[section] if item["name"] == name)


def assembled(folder, source, *options, name="program", status=0):
    (folder / f"{name}.s").write_text(source)
    return Run(folder, name, "run", f"{name}.s", *options, status=status)


def pair(folder, *options, name="pair"):
    (folder / "sender.s").write_text(SENDER)
    (folder / "receiver.s").write_text(RECEIVER)
    return Run(folder, name, "run", "sender.s@0,0", "receiver.s@0,2", *options)
