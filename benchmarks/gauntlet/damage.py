"""Kinds of gross damage. Each spoils an independent half, or a copy of the old rows."""

import re
from itertools import pairwise

import numpy as np
import pandas as pd

from . import tables
from .case import ROWS, Case, Unsuitable, csv, parquet, require
from .tables import as_text, halves, one_type

GROSS = ROWS // 5
SHARES = 0.2, 0.3, 0.5, 1


def _value(cell):
    """Forget the last digits, which may differ in the same number."""
    if pd.isna(cell):
        return "missing"
    return float(f"{cell:.6g}") if isinstance(cell, int | float) else cell


def _form(cell):
    if isinstance(cell, float):
        return "fraction" if cell % 1 else "whole"
    if not isinstance(cell, str) or cell == "missing":
        return "date" if cell != "missing" else cell
    return re.sub(r"\d", "9", re.sub("[a-z]+", "a", re.sub("[A-Z]+", "A", cell)))


def foreign(cells, clean):
    """Mark the cells that a column like `clean` could not have held."""
    values, known = (own.astype(object).map(_value) for own in (cells, clean))
    forms, known_forms = values.map(_form), known.map(_form)
    # A value may be new by chance, but not in a fifth of the rows.
    found = ~values.isin(known) & (values.map(values.value_counts()) >= GROSS)
    for own, seen in (values, known), (forms, known_forms):
        # By Good and Turing's rule, little is unseen where little was seen only once.
        if (seen.value_counts() == 1).sum() <= 0.01 * len(seen):
            found |= ~own.isin(seen)
    # With two decimals, one number in a hundred is whole by accident.
    found |= (forms == "whole") & ((known_forms == "whole").mean() <= 0.02)
    if {cells.dtype.kind, clean.dtype.kind} in ({"M"}, {"i"}, {"f"}, {"i", "f"}):
        found |= ~values.isin(known) & ((cells < clean.min()) | (cells > clean.max()))
    return found


def _damaged(table, spoilt, rng, copy):
    """Put the cells of `spoilt` into some rows, or into all if that alone is gross.

    Both hold every row of the table. Return None if the damage is not gross even then.
    """
    old, other = halves(table)
    clean, source = (old, halves(spoilt)[0]) if copy else (other, halves(spoilt)[1])
    before = clean[list(source)].astype(object)
    for share in rng.choice(SHARES), 1:
        rows = rng.permutation(ROWS) < share * ROWS
        cells = before.copy()
        cells.loc[rows] = source[rows].astype(object)
        new = clean.assign(**cells.apply(one_type))
        if max(foreign(new[name], table[name]).sum() for name in source) >= GROSS:
            kept = (cells == before) | (cells.isna() & before.isna())
            return Case(
                old,
                new,
                save=csv() if rng.random() < 0.5 else parquet,
                independent=not copy,
                changed=1 - kept.all(axis=1).mean(),
                damaged=True,
                culprits=tuple(source),
            )
    return None


def spoiling(columns, spoil):
    """Damage one column, drawn from those of a sort in which the damage is gross."""

    def kind(table, rng, copy):
        chosen = columns(table)
        for name in rng.permutation(list(chosen)).tolist():
            spoilt = pd.DataFrame({name: spoil(chosen[name])}, index=table.index)
            if case := _damaged(
                table.assign(**{name: chosen[name]}), spoilt, rng, copy
            ):
                return case
        raise Unsuitable

    return kind


def _swapped(table, rng, copy):
    names = rng.permutation(list(tables.numbers(table))).tolist()
    for pair in pairwise(names):
        if case := _damaged(
            table, table[list(pair)].set_axis(pair[::-1], axis=1), rng, copy
        ):
            return case
    raise Unsuitable


def repeating(n_distinct):
    """Replace half of the rows by copies of some others. No one column is to blame."""

    def kind(table, rng, copy):
        require(not table.duplicated().any())
        old, other = halves(table)
        rows = np.r_[: ROWS // 2, np.arange(ROWS // 2) % n_distinct]
        new = (old if copy else other).iloc[rng.permutation(rows)]
        return Case(old, new, independent=not copy, changed=0.5, damaged=True)

    return kind


def _stray_words(cells):
    return np.resize(["error", "pending", "see note", "#REF!"], len(cells))


def _grams(cells):
    return as_text(cells.str.removesuffix(" kg").astype(float) * 1000, "{:.2f} kg")


def _mojibake(cells):
    return cells.str.encode("utf-8").str.decode("latin-1")


KINDS = {
    "thousandfold": spoiling(tables.numbers, lambda cells: cells * 1000.0),
    "hundredth": spoiling(tables.numbers, lambda cells: cells / 100),
    "fahrenheit": spoiling(tables.numbers, lambda cells: cells * 1.8 + 32),
    "sign": spoiling(tables.numbers, lambda cells: 0 - cells),
    "off-by-one": spoiling(tables.wholes, lambda cells: cells + 1),
    "cent-lost": spoiling(tables.wholes, lambda cells: cells - 0.01),
    "rounded": spoiling(tables.fractions, pd.Series.round),
    "sentinel": spoiling(tables.numbers, lambda cells: -999),
    "zeros": spoiling(tables.numbers, lambda cells: 0),
    "infinite": spoiling(tables.numbers, lambda cells: np.inf),
    "stuck-at-mean": spoiling(tables.numbers, pd.Series.mean),
    "stray-words": spoiling(tables.numbers, _stray_words),
    "blank-numbers": spoiling(tables.numbers, lambda cells: np.nan),
    "blank-words": spoiling(tables.words, lambda cells: None),
    "new-level": spoiling(tables.words, lambda cells: "Unassigned"),
    "case": spoiling(tables.words, lambda cells: cells.str.swapcase()),
    "truncated": spoiling(tables.words, lambda cells: cells.str[:2]),
    "codes-for-labels": spoiling(tables.words, lambda cells: cells.factorize()[0] + 10),
    "mojibake": spoiling(tables.accents, _mojibake),
    "amounts-in-grams": spoiling(tables.amounts, _grams),
    "other-unit": spoiling(tables.amounts, lambda cells: cells.str.replace("kg", "lb")),
    "ids-cut": spoiling(tables.ids, lambda cells: cells.str[:5]),
    "links-moved": spoiling(
        tables.links, lambda c: c.str.replace("product", "error/404")
    ),
    "dates-shifted": spoiling(tables.dates, lambda c: c + pd.DateOffset(years=70)),
    "dates-at-epoch": spoiling(tables.dates, lambda cells: pd.Timestamp("1970-01-01")),
    "swapped": _swapped,
    "rows-doubled": repeating(ROWS // 2),
    "row-stuck": repeating(1),
}
