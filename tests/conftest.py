import json
import os
import shlex
import signal
import subprocess
from pathlib import Path

import pytest

HERE = Path(__file__).parent / "parallella"
REPOSITORY = HERE.parents[1]
COREFIELD = os.environ.get("COREFIELD", str(REPOSITORY / "target/debug/corefield"))
COMPILERS = {"native": "gcc", "i386": "gcc -m32", "arm": "arm-linux-gnueabihf-gcc"}


def pytest_configure():
    # Under `nohup` or a script's `&` these are ignored, and would be in every program we start.
    # A signal that is caught, unlike one that is ignored, has its default action in a new program.
    for ending in (signal.SIGINT, signal.SIGHUP):
        if signal.getsignal(ending) == signal.SIG_IGN:
            signal.signal(ending, lambda *_: None)


def sdk_environment(*options):
    script = f'eval "$({shlex.join([COREFIELD, "sdk", "env", *options])})" && env -0'
    listing = subprocess.run(["sh", "-c", script], check=True, capture_output=True, text=True)
    return dict(entry.split("=", 1) for entry in listing.stdout.split("\0") if entry)


class Bench:
    """A folder in which programs are built once and run, under the SDK's environment."""

    def __init__(self, folder, *options):
        self.folder = folder
        self.corefield = COREFIELD
        self.environment = sdk_environment(*options)
        self.home = Path(self.environment["EPIPHANY_HOME"])
        self.built = {}

    def run(self, *command, env=None, **keywords):
        return subprocess.run(
            [str(word) for word in command],
            cwd=self.folder,
            env={**self.environment, **(env or {})},
            capture_output=True,
            text=True,
            timeout=120,
            check=False,
            **keywords,
        )

    def succeed(self, *command, **keywords):
        result = self.run(*command, **keywords)
        assert result.returncode == 0, result.stdout + result.stderr
        return result

    def build(self, *command):
        if command not in self.built:
            self.built[command] = self.folder / f"program-{len(self.built)}"
            self.succeed(*command, "-o", self.built[command])
        return self.built[command]

    def device(self, name, *flags, script="internal"):
        placement = ("-T", self.home / f"bsps/current/{script}.ldf") if script else ()
        return self.build("e-gcc", "-g", *placement, HERE / "device" / name, *flags, "-le-lib")

    def host(self, name, *flags, kind="native", libraries=("-le-hal",)):
        tools = self.home / "tools/host"
        compiler = COMPILERS.get(kind, kind).split()
        paths = (f"-I{tools}/include", f"-L{tools}/lib")
        # Debian lets the ARM compiler and gcc -m32 live together only without /usr/include/asm.
        paths += ("-idirafter", "/usr/include/x86_64-linux-gnu") if kind == "i386" else ()
        return self.build(*compiler, HERE / "host" / name, *flags, *paths, *libraries)

    def on_board(self, *command, options=(), **keywords):
        """Runs a host command under `corefield host`. The result has the run's record too."""
        return self.recorded("host", *options, "--", *command, **keywords)

    def on_chip(self, *arguments):
        """The same for `corefield run`."""
        return self.recorded("run", *arguments)

    def recorded(self, subcommand, *arguments, **keywords):
        record = self.folder / "record.json"
        record.unlink(missing_ok=True)
        result = self.run(COREFIELD, subcommand, "--record", record, *arguments, **keywords)
        result.record = json.loads(record.read_text()) if record.exists() else None
        result.kinds = [finding["kind"] for finding in (result.record or {}).get("findings", [])]
        return result


@pytest.fixture(scope="session")
def bench(tmp_path_factory):
    return Bench(tmp_path_factory.mktemp("parallella"), "--real-arm-compiler")


@pytest.fixture(scope="session")
def old_bench(tmp_path_factory):
    """The environment for programs of eSDK 2015.1 and earlier, with the stand-in compiler."""
    return Bench(tmp_path_factory.mktemp("old-parallella"), "--underscore")


@pytest.fixture(scope="session")
def stand_in_bench(tmp_path_factory):
    return Bench(tmp_path_factory.mktemp("stand-in"))
