"""Run records: as mappings, as data frames, and as pages."""

from __future__ import annotations

import html
import json
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from . import _native
from ._support import Path, readable, warn
from .errors import CheckError, CorefieldWarning, _in_python_terms

if TYPE_CHECKING:
    import pandas


@dataclass(frozen=True)
class Finding:
    """Something wrong that a run showed."""

    kind: str
    """A fixed word, such as ``"deadlock"``."""
    message: str
    severity: str = "error"
    """``"error"``, ``"warning"`` or ``"advice"``."""
    details: Mapping[str, Any] = field(default_factory=dict, repr=False, hash=False)
    """Further fields, which depend on the kind."""

    def __str__(self) -> str:
        return self.message


class Record(Mapping[str, Any]):
    """What one run did: a mapping with the fields of the JSON that ``--record`` writes.

    In Jupyter it shows as its report.
    """

    def __init__(self, fields: Mapping[str, Any]) -> None:
        self._fields = dict(fields)

    @classmethod
    def load(cls, path: Path) -> Record:
        """Read a record that `save` or ``--record`` wrote."""
        return cls(json.loads(_native.read_record(readable(path))))

    def save(self, path: Path) -> None:
        """Write the record as JSON, whole or not at all."""
        _native.write_text(os.fspath(path), json.dumps(self._fields, indent=2) + "\n")

    def __getitem__(self, name: str) -> Any:
        return self._fields[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._fields)

    def __len__(self) -> int:
        return len(self._fields)

    @property
    def machine(self) -> str:
        """The machine's name, or ``"native"``."""
        return str(self["machine"])

    @property
    def cycles(self) -> int | None:
        """Simulated cycles; ``None`` for a native solve."""
        return self.get("cycles")

    @property
    def seconds(self) -> float | None:
        """The simulated time of the whole run; ``None`` for a native solve."""
        return self.get("seconds")

    @property
    def outcome(self) -> str:
        """``"ok"``, ``"failed"`` or ``"cut-short"``. Unless it is ok, ``failure`` says why."""
        return str(self["outcome"])

    @property
    def findings(self) -> list[Finding]:
        """Faults, warnings, and what the checker found."""
        own = ("kind", "message", "severity")
        return [
            Finding(
                **{name: value for name, value in each.items() if name in own},
                details={name: value for name, value in each.items() if name not in own},
            )
            for each in self.get("findings", [])
        ]

    @property
    def tables(self) -> list[str]:
        """The names that `frame` takes for this record, such as ``"cores"``."""
        return list(dict(_tables(self._fields)))

    def frame(self, table: str | None = None) -> pandas.DataFrame:
        """One of the `tables` as a data frame; by default, one row of all the single values.

        Nested fields have dotted names. The profile's tables have a column for each cause.
        """
        if table is None:
            return frame([self])
        rows = dict(_tables(self._fields)).get(table)
        if rows is None:
            raise KeyError(f"this record has no table {table!r}; it has {self.tables}")
        if table.startswith("profile."):
            rows = [_spell_out(row, self["profile"]) for row in rows]
        columns = ["kind", "message", "severity"] if table == "findings" and not rows else None
        return _data_frame([dict(_leaves(row)) for row in rows], columns)

    def html(self) -> str:
        """The report: a page that needs no other file. ``profile=True`` gives it most to show."""
        return _native.page(json.dumps(self._fields))

    def save_report(self, path: Path) -> None:
        """Write the page that `html` gives."""
        _native.write_text(os.fspath(path), self.html())

    def _repr_html_(self) -> str:
        return _framed(self.html())

    def __repr__(self) -> str:
        parts = [f"of {self.get('machine')}"]
        parts += [] if self.cycles is None else [f"{self.cycles} cycles"]
        count = len(self.get("findings", []))
        parts += [f"{count} finding{'s' * (count != 1)}"]
        return f"<Record {', '.join(parts)}>"

    def __str__(self) -> str:
        """The findings and the profile's summary, as the command line prints them."""
        texts = [repr(self), *map(str, self.findings), _native.summary(json.dumps(self._fields))]
        return "\n\n".join(text.rstrip() for text in texts if text)


def frame(records: Iterable[Mapping[str, Any]]) -> pandas.DataFrame:
    """A data frame with a row for each record, and a column for each single value in any.

    ``findings`` is their number.
    """
    if isinstance(records, Mapping):
        records = [records]
    rows = []
    for record in records:
        leaves = _leaves({**record, "findings": len(record.get("findings", []))})
        rows.append({name: value for name, value in leaves if not isinstance(value, list)})
    return _data_frame(rows, None)


def _framed(page: str) -> str:
    """In a frame of its own, a page's style and script cannot touch the notebook's."""
    return (
        f'<iframe srcdoc="{html.escape(page)}" sandbox="allow-scripts" title="corefield report" '
        'style="width: 100%; height: 640px; border: 0; resize: vertical"></iframe>'
    )


def _data_frame(rows: list[dict[str, Any]], columns: list[str] | None) -> pandas.DataFrame:
    try:
        import pandas
    except ImportError as error:
        raise ImportError("data frames need pandas: pip install pandas") from error
    return pandas.DataFrame(rows, columns=columns)


def _leaves(fields: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in fields.items():
        if isinstance(value, Mapping):
            yield from _leaves(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def _tables(fields: Mapping[str, Any]) -> Iterator[tuple[str, list[dict[str, Any]]]]:
    for name, value in _leaves(fields):
        if isinstance(value, list) and all(isinstance(row, dict) for row in value):
            yield name, value


def _spell_out(row: dict[str, Any], profile: Mapping[str, Any]) -> dict[str, Any]:
    """A row of the profile, with names in place of positions and without what only a page draws."""
    drawn = ("timeline", "functions", "lines", "text")
    row = {name: row[name] for name in row if name not in drawn}
    if "file" in row and "function" in row:
        file = profile["files"][row["file"]]
        row["file"], row["function"] = file["path"], profile["functions"][row["function"]]["name"]
        row["source"] = file["text"].get(str(row["line"]), "").strip()
    if isinstance(cycles := row.get("cycles"), list):
        row["cycles"] = sum(cycles)
        row |= {f"cycles.{cause['name']}": n for cause, n in zip(profile["causes"], cycles)}
    return row


class _Reporter:
    """Tells of each finding of a chip once, however often its record is made."""

    def __init__(self, warning: type[Warning] = CorefieldWarning) -> None:
        self._warning = warning
        self._told: set[str] = set()

    def tell(self, record: Record) -> Record:
        """Give the record's new warnings, and raise the checker's new errors."""
        new = [finding for finding in record.findings if finding.message not in self._told]
        self._told.update(finding.message for finding in new)
        self.warn(finding.message for finding in new if finding.severity == "warning")
        for finding in new:
            if finding.kind == _native.TRACE_FAILED:
                raise OSError(finding.message)
        errors = [
            finding
            for finding in new
            if finding.severity == "error" and finding.kind in _native.CHECK_KINDS
        ]
        if errors:
            more = [f"and {len(errors) - 3} more, in record.findings"] if errors[3:] else []
            error = CheckError("\n\n".join([*map(str, errors[:3]), *more]))
            error.kind, error.record = errors[0].kind, record
            raise error
        return record

    def warn(self, messages: Iterable[str]) -> None:
        """Give warnings, which `tell` will then not repeat."""
        for message in messages:
            self._told.add(message)
            warn(_in_python_terms(message), self._warning)
