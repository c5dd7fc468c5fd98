"""The ``corefield`` command line, as the package's script and as ``python -m corefield``."""

import os
import signal
import sys

from . import _native


def find_program() -> str:
    """The installed executable that runs this command line, for the jobs that start it."""
    import sysconfig

    schemes = sysconfig.get_default_scheme(), sysconfig.get_preferred_scheme("user")
    scripts = [os.path.join(sysconfig.get_path("scripts", name), "corefield") for name in schemes]
    # `pip install --target` puts it beside the package. In a checkout, Cargo puts the program
    # beside the library that the extension is a link to.
    package = os.path.dirname(os.path.abspath(__file__))
    nearby = [
        os.path.join(os.path.dirname(os.path.realpath(_native.__file__)), "corefield"),
        os.path.join(os.path.dirname(package), "bin", "corefield"),
    ]
    return next((path for path in nearby + scripts if os.path.isfile(path)), scripts[0])


def main() -> int:
    """Run the command line in ``sys.argv``, and return its exit status."""
    # Python's handler would only set a flag that nothing looks at until the command has ended.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    is_script = os.path.basename(sys.argv[0]) != "__main__.py" and os.access(sys.argv[0], os.X_OK)
    program = os.path.abspath(sys.argv[0]) if is_script else find_program()
    return _native.main(["corefield", *sys.argv[1:]], program)


if __name__ == "__main__":
    sys.exit(main())
