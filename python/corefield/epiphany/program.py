"""Programs for the Epiphany."""

from __future__ import annotations

import os
import tempfile
import weakref
from collections.abc import Iterable

from .. import _native
from .._support import Path, flags, readable


class Program:
    """A program that is ready to load, from an ELF, SREC, assembly or C file.

    C needs the SDK (``corefield sdk install``). It is compiled with ``-O2 -g`` and then ``cflags``,
    and linked for a Parallella, or with ``flat=True`` for the machine ``e1``.
    """

    def __init__(self, path: Path, *, cflags: str | Iterable[str] = "", flat: bool = False) -> None:
        self._program = _native.Program.open(readable(path), flat, flags(cflags))

    @classmethod
    def _around(cls, native: _native.Program) -> Program:
        program = cls.__new__(cls)
        program._program = native
        return program

    @classmethod
    def assemble(cls, source: str, name: str = "program.s") -> Program:
        """Assemble and link text in GNU syntax. This needs no SDK."""
        return cls._around(_native.Program.assemble(name, source))

    @classmethod
    def compile(
        cls, source: str, *, cflags: str | Iterable[str] = "", flat: bool = False
    ) -> Program:
        """Compile C that is given as text."""
        # The file lives as long as the program, so that findings and profiles can quote its lines.
        folder = tempfile.TemporaryDirectory(prefix="corefield-")
        path = os.path.join(folder.name, "program.c")
        try:
            with open(path, "w", encoding="utf-8") as file:
                file.write(source)
            program = cls(path, cflags=cflags, flat=flat)
        except BaseException:
            folder.cleanup()
            raise
        weakref.finalize(program, folder.cleanup)
        return program

    @property
    def name(self) -> str:
        """The name that messages use."""
        return self._program.name()

    @property
    def symbols(self) -> dict[str, int]:
        """The address of each label of code or data."""
        return dict(self._program.labels())

    def address(self, symbol: str) -> int:
        """The value of a symbol, with or without the underscore that older compilers add."""
        for name in symbol, "_" + symbol:
            if (address := self._program.symbol(name)) is not None:
                return address
        raise KeyError(f"{self.name} has no symbol {symbol!r}")

    def __repr__(self) -> str:
        return f"<Program {self.name}>"
