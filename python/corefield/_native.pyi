from collections.abc import Sequence

VERSION: str

def main(words: Sequence[str], program: str) -> int: ...
