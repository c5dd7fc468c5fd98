"""The ways in which programs write a matrix as text, and the readings that a text has."""

import csv
import io
import itertools
import re

import numpy as np
import pandas as pd

# The separator of a CSV file, the decimal mark, and what groups thousands.
LOCALES = {
    "en-US": (",", ".", ","),
    "en-IN": (",", ".", ","),
    "de-DE": (";", ",", "."),
    "de-CH": (";", ".", "\u2019"),
    "fr-FR": (";", ",", "\u202f"),
    "pl-PL": (";", ",", " "),
    "sv-SE": (";", ",", "\u00a0"),
}
NAMES = ["alpha", "beta", "node 3", "größe", "epsilon", "z"]


def pick(random, *choices):
    return choices[random.integers(len(choices))]


def general(value):
    return f"{value:.15g}"


def in_pairs(digits):
    """India groups the digits above the last three in pairs."""
    return re.sub(r"(?<=\d)(?=(\d\d)+$)", ",", digits[0].replace(",", ""))


def spreadsheet(random, matrix):
    locale = pick(random, *LOCALES)
    separator, mark, grouper = LOCALES[locale]
    form = pick(random, ".15g", ",.15g", ".3f", ",.3f", ",.4f", ".8E", "+.15g")

    def cell(value):
        text = format(value, form)
        if locale == "en-IN":
            text = re.sub(r"[\d,]+(?=,\d{3})", in_pairs, text)
        minus = "\u2212" if locale == "sv-SE" else "-"
        return re.sub("^-", minus, text.translate({ord(","): grouper, ord("."): mark}))

    rows = [[cell(value) for value in row] for row in matrix]
    has_header, has_labels = random.random(2) < 0.4
    headings = NAMES[: matrix.shape[1]]
    if has_labels:
        rows = [[name, *row] for name, row in zip(NAMES, rows)]
        headings = [pick(random, "", "name"), *headings]
    text = io.StringIO()
    # Pasted cells and "Unicode text" have tabs. One column alone has no separator, and no quotes.
    separator = pick(random, separator, separator, "\t")
    csv.writer(text, delimiter=separator).writerows([headings] * int(has_header) + rows)
    return text.getvalue()


def pandas(random, matrix):
    frame = pd.DataFrame(matrix)
    if (matrix == matrix.round()).all() and random.random() < 0.5:
        frame = frame.astype(int)
    if random.random() < 0.4:
        frame.index, frame.columns = NAMES[: len(frame)], NAMES[: frame.shape[1]]
    separator, mark = pick(random, ",.", ",.", ";,", "\t.", "\t,")
    index, header = map(bool, random.random(2) < 0.5)
    return frame.to_csv(sep=separator, decimal=mark, index=index, header=header)


def r(random, matrix):
    """`write.csv`, `write.csv2` and `write.table`."""
    separator, mark = pick(random, ",.", ";,", " .", " ,")
    has_labels = random.random() < 0.7
    count = matrix.shape[1]
    headings = ['"x"'] if count == 1 else [f'"V{column + 1}"' for column in range(count)]
    lines = [['""'] * (has_labels and separator != " ") + headings]
    for number, row in enumerate(matrix, 1):
        cells = [general(value).replace(".", mark) for value in row]
        lines.append([f'"{number}"'] * has_labels + cells)
    return "".join(separator.join(cells) + "\n" for cells in lines)


def octave(random, matrix):
    """`save`, `save -ascii`, `save -ascii -double -tabs` and `csvwrite`."""
    rows, columns = matrix.shape
    saved = (
        f"# Created by Octave\n# name: A\n# type: matrix\n# rows: {rows}\n# columns: {columns}\n"
    )
    start, form, separator = pick(
        random, (saved, " %.17g", ""), ("", " %.8e", ""), ("", "%.16e", "\t"), ("", "%.16g", ",")
    )
    return start + "".join(separator.join(form % value for value in row) + "\n" for row in matrix)


WRITERS = [spreadsheet, spreadsheet, pandas, r, octave]


def number(cell, mark, grouper):
    """The value of `cell` in one locale, or None."""
    groups = rf"[1-9]\d{{0,2}}({re.escape(grouper)}\d{{2,3}})*{re.escape(grouper)}\d{{3}}"
    if not re.fullmatch(rf"[-+\u2212]?(0|[1-9]\d*|{groups})(\{mark}\d+)?([eE][-+]\d+)?", cell):
        return None
    return float(cell.replace(grouper, "").replace(mark, ".").replace("\u2212", "-"))


def readings(text, marks=".,"):
    """Every matrix that `text` stands for in some locale, with or without labels."""
    found = set()
    locales = {locale[1:] for locale in LOCALES.values() if locale[1] in marks}
    for separator, (mark, grouper) in itertools.product(",;\t ", locales):
        table = list(csv.reader(io.StringIO(text), delimiter=separator))
        for top, left in itertools.product((0, 1), (0, 1)):
            rows = [
                tuple(number(cell, mark, grouper) for cell in row[left:]) for row in table[top:]
            ]
            if len({*map(len, rows)}) != 1 or not rows[0] or any(None in row for row in rows):
                continue
            headings, labels = table[0][left:], [row[0] for row in table[top:]]
            if (not top or are_labels(headings)) and (not left or are_labels(labels)):
                found.add(tuple(rows))
    return [np.array(rows) for rows in found]


def are_labels(cells):
    """Whether `cells` are words, or the numbers from 0 or 1 in some order."""
    counts = ({*map(str, range(start, start + len(cells)))} for start in (0, 1))
    return all(cell[:1].isalpha() for cell in cells) or {*cells} in counts
