"""Read a table's columns as labels, numbers or stages, and name the row that cannot be read."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Any

import numpy as np

from ..common.checks import Array
from ..common.results import brief
from . import spelling

if TYPE_CHECKING:
    import pandas as pd

_LABELS = ("state", "action", "next_state")
_SKIPPED = 1.5  # a step this many times the shortest skips a stage; months differ by less


def distinct(rows: pd.DataFrame, name: str) -> tuple[Array, list[Any]]:
    """Each row's position (-1 if empty) among the column's cells, in order of first appearance."""
    try:
        codes, cells = rows[name].factorize()
    except TypeError:
        raise ValueError(f"The {name} column must hold one label or number in each cell.") from None
    plain = cells.dtype.kind in "iu"
    return codes, cells.tolist() if plain else [spelling.label(cell) for cell in cells.tolist()]


def read_numbers(rows: pd.DataFrame, name: str) -> Array:
    """A new array of the column's numbers. A probability may be typed as a fraction."""
    column = rows[name]
    values = _as_floats(column, spelling.chance if name == "probability" else spelling.number)
    if (wrong := np.isnan(values)).any():
        cell = column.iloc[wrong.argmax()]
        refuse(rows, wrong, name, f"is not a number. {spelling.why_not_a_number(cell)}")
    if name != "probability" and _is_text(column) and not _shows_decimal_point(rows["probability"]):
        refuse(
            rows,
            np.array([spelling.may_be_thousands(cell) for cell in column.tolist()]),
            name,
            "is text whose point may mark thousands. Pass thousands='.' to pandas if it does; "
            "otherwise store it as a number.",
        )
    return values


def _is_text(column: pd.Series) -> bool:
    return column.dtype.kind not in "iuf"


def _shows_decimal_point(probability: pd.Series) -> bool:
    """Whether the table was read as plain text, with no sign that ``decimal=","`` was at work.

    That option leaves ``1.500`` as text, beside probabilities that are numbers or fractions.
    """
    if not _is_text(probability):
        return False
    cells = "".join(map(str, probability.unique()))
    return "." in cells or "/" not in cells


def _as_floats(column: pd.Series, read: Callable[[Any], float]) -> Array:
    if _is_text(column):
        return np.array([read(cell) for cell in column.tolist()])
    return column.to_numpy(float, na_value=np.nan, copy=True)


def read_labels(rows: pd.DataFrame, *names: str) -> tuple[list[Hashable], list[Array]]:
    """The labels that these columns share, and each row's position among them.

    pandas picks a type for each column, so 1, 1.0 and "1" are one label. Two texts that are
    nearly the same may be one label or two, and are refused.
    """
    labels: list[Hashable] = []
    position: dict[Hashable, int] = {}
    first_spelling: dict[int, str] = {}
    known: dict[Hashable, int] = {}  # spares most next states a second look
    columns = []
    for name in names:
        codes, cells = distinct(rows, name)
        refuse(rows, np.array([*(cell == "" for cell in cells), True])[codes], name, "")
        if rows[name].dtype.kind == "f":
            rounded = np.abs(rows[name].to_numpy(float)) >= 2**53
            refuse(rows, rounded, name, "has lost digits. Read the file with dtype=str.")
        positions = np.array([known.get(cell, -1) for cell in cells])
        for code in np.flatnonzero(positions < 0).tolist():
            cell = cells[code]
            positions[code] = at = position.setdefault(spelling.meaning(cell), len(labels))
            if at == len(labels):
                labels.append(cell)
            if isinstance(cell, str) and first_spelling.setdefault(at, cell) != cell:
                refuse(
                    rows,
                    codes == code,
                    name,
                    f"differs from {first_spelling[at]!r} only in case, spacing or number format. "
                    "Spell them alike, or give them clearly different names.",
                )
        columns.append(positions[codes])
        known = known or dict(zip(cells, positions.tolist(), strict=True))
    return labels, columns


def read_stages(rows: pd.DataFrame) -> tuple[list[Hashable], Array]:
    """The stages in increasing order, which must be evenly spaced, and each row's position."""
    import pandas as pd

    column = rows["stage"]
    refuse(rows, column.isna().to_numpy(), "stage", "")
    ordered = getattr(column.dtype, "ordered", False)
    if ordered:
        times = column.cat.codes.to_numpy(float)
    elif pd.api.types.infer_dtype(column) == "date":
        times = pd.to_datetime(column).astype("int64").to_numpy(float)
    elif hasattr(column, "dt"):  # dates, periods or durations
        times = column.astype("int64").to_numpy(float)
    else:
        times = _as_floats(column, spelling.number)
        advice = "Number the stages, read dates with parse_dates=, or use an ordered Categorical."
        refuse(rows, ~np.isfinite(times), "stage", f"has no place in an order. {advice}")
    times, first, stage = np.unique(times, return_index=True, return_inverse=True)
    names = [spelling.label(cell) for cell in column.iloc[first].tolist()]
    steps = np.diff(times)
    # Two stages set no pace of their own, and 0 and 2 are likelier to lack a 1 than to be a pair.
    pace = 1 if steps.tolist() == [2] or ordered else steps.min(initial=np.inf)
    if (skips := np.flatnonzero(steps >= _SKIPPED * pace)).size:
        before, after = names[skips[0] : skips[0] + 2]
        missing = f"Stage {brief(before + pace)}" if isinstance(before, int | float) else "A stage"
        raise ValueError(
            f"{missing} is missing: the table has no rows between stages {before} and {after}. If "
            "the steps are meant to be uneven, number them with .rank(method='dense')."
        )
    return names, stage


def refuse(rows: pd.DataFrame, wrong: Array, name: str, fault: str) -> None:
    """Name the first wrong row by its contents too, since its index is not its line in a file."""
    if not wrong.any():
        return
    row = rows.iloc[[wrong.argmax()]].astype(object)
    cells = row.mask(row.isna(), "").iloc[0]
    cell = cells[name]
    if isinstance(cell, str) and not spelling.label(cell):
        fault = "is empty. Fill it in, or drop the row."
        if name in _LABELS:
            fault += " If it holds NA, None or null, pass keep_default_na=False to pandas."
    else:
        fault = f"{spelling.label(cell) if name in _LABELS else cell!r:.60} {fault}"
    index = rows.index
    if not any(index.names) and (index.dtype.kind not in "iu" or index.has_duplicates):
        fault += (
            " If the cells look shifted, the file's rows are longer than its header: "
            "look for a separator inside a number, or pass index_col=False for one that ends a row."
        )
    raise ValueError(
        f"In the row with index {brief(row.index[0])} ({' | '.join(map(brief, cells))}), "
        f"the {name} {fault}"
    )
