"""Find the columns of a table, and drop the rows that say nothing."""

from __future__ import annotations

import re
from collections.abc import Hashable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from ..common.checks import length
from ..common.results import listing
from . import spelling
from .assembly import check_size
from .cells import distinct

if TYPE_CHECKING:
    import pandas as pd

_ORDER = ("stage", "state", "action", "next_state", "probability", "reward", "cost")
_REQUIRED = ("state", "next_state", "probability")
_COLUMNS = {spelling.column_name(name): name for name in _ORDER[1:]}
# The headings of the files that work on risk-averse and robust MDPs shares.
_COLUMNS |= {"idstatefrom": "state", "idaction": "action", "idstateto": "next_state"}


def select_rows(table: Any, stage: Hashable | None) -> pd.DataFrame:
    """The table's columns under our names, with the reward or cost last, and without filler."""
    if not isinstance(stage, Hashable):
        raise ValueError(f"stage must be the name of a column, not {type(stage).__name__}.")
    known = _COLUMNS if stage is None else {spelling.column_name(stage): "stage"} | _COLUMNS
    rows = _without_filler(_select_columns(_as_frame(table, known), known, stage), known)
    if rows.empty:
        raise ValueError("The table has no rows.")
    return rows


def _as_frame(table: Any, known: dict[str, str]) -> pd.DataFrame:
    import pandas as pd  # slow to import, and most sessions never need it

    if isinstance(table, Mapping):
        if any(isinstance(value, pd.DataFrame) for value in table.values()):
            raise ValueError(f"table holds several sheets; pass one of {listing(list(table))}.")
        check_size(0, max(map(length, table.values()), default=0))
        try:
            table = pd.DataFrame(dict(table))
        except (TypeError, ValueError, OverflowError) as error:
            raise ValueError(f"table must map names to equally long columns: {error}") from None
    if not isinstance(table, pd.DataFrame):
        raise ValueError(
            f"table must be a DataFrame or a mapping of columns, not {type(table).__name__}. "
            "Read a file with pandas.read_csv or pandas.read_excel first."
        )
    check_size(0, len(table))
    missing = known.keys() - map(spelling.column_name, table.columns)
    if missing.intersection(map(spelling.column_name, table.index.names)):
        return table.reset_index([name for name in table.index.names if name not in table])
    return table


def _select_columns(frame: pd.DataFrame, known: dict[str, str], stage: Hashable) -> pd.DataFrame:
    found: dict[str, int] = {}
    for i, heading in enumerate(frame.columns):
        if name := known.get(spelling.column_name(heading)):
            if name in found:
                raise ValueError(
                    f"The table has two {name} columns, {frame.columns[found[name]]!r} and "
                    f"{heading!r}. Keep one."
                )
            found[name] = i
    units = [name for name in ("reward", "cost") if name in found]
    if len(units) == 2:
        raise ValueError("The table has both a reward and a cost column. Keep one, or net them.")
    missing = [name for name in _REQUIRED if name not in found]
    if not units:
        missing.append("reward or cost")
    headings = listing(frame.columns, lambda heading: f"{heading!r:.80}", most=30) or "none"
    if missing:
        raise ValueError(
            f"The table has no column for {', '.join(missing)}. Its columns are: {headings}. "
            + _header_advice(frame)
        )
    if stage is not None and "stage" not in found:
        raise ValueError(f"stage={stage!r:.60} names no further column. The table has: {headings}.")
    names = [name for name in _ORDER if name in found]
    return frame.iloc[:, [found[name] for name in names]].set_axis(names, axis=1)


def _header_advice(frame: pd.DataFrame) -> str:
    """Look for the header where a title or another separator would have left it."""
    # Under a title, pandas moves the cells that have no heading into the index.
    for i, cells in enumerate([frame.columns, *frame.head(30).itertuples(name=None)]):
        line = spelling.column_name(" ".join(map(str, cells)))
        if sum(name in line for name in _COLUMNS) < len(_REQUIRED) + 1:
            continue
        advice = ["skiprows= set to the number of lines above the header"] * (i > 0)
        for cell in cells:
            marks = re.findall(r"[,;|\t]", str(cell)) or re.findall(" ", str(cell))
            if isinstance(cell, str) and len(marks) >= len(_REQUIRED):
                advice.append(f"sep={marks[0]!r}")
                break
        if advice:
            return f"Read the file again with {', and '.join(advice)}."
    return "Rename them, or pass names= to pandas if the file has no header."


def _without_filler(rows: pd.DataFrame, known: dict[str, str]) -> pd.DataFrame:
    """Drop the rows in which every cell is empty or repeats its heading."""
    filler = np.arange(len(rows))
    for name in sorted(
        rows.columns, key=lambda name: name != "action"
    ):  # it has few distinct cells
        if rows[name].dtype.kind in "iuf":  # spares a look at each distinct number
            filler = filler[rows[name].isna().to_numpy()[filler]]
            continue
        codes, cells = distinct(rows.iloc[filler], name)
        idle = [cell == "" or known.get(spelling.column_name(cell)) == name for cell in cells]
        filler = filler[np.array([*idle, True])[codes]]
    return rows.iloc[np.delete(np.arange(len(rows)), filler)] if filler.size else rows
