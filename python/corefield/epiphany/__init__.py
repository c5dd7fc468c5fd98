"""The Epiphany: programs, and a board to load, run, step, read and write as a host would."""

from .board import Board, Completed, Group, run
from .memory import Core, Memory, Registers
from .program import Program

__all__ = ["Board", "Completed", "Core", "Group", "Memory", "Program", "Registers", "run"]
