"""A model from a table with one row for each outcome."""

from __future__ import annotations

import re
from collections.abc import Hashable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from ..common.checks import Array, is_not_one, length
from ..common.results import brief, listing
from . import spelling
from .from_arrays import check_size
from .mdp import MAX_REWARD, MDP

if TYPE_CHECKING:
    import pandas as pd

_REQUIRED = ("state", "action", "next_state", "probability")
_COLUMNS = {spelling.column_name(name): name for name in (*_REQUIRED, "reward", "cost")}


def from_table(table: pd.DataFrame | Mapping[str, Any], *, start: Any = None) -> MDP:
    """Build a model from a table with one row for each outcome.

    Parameters
    ----------
    table : DataFrame or mapping of columns
        As `pandas.read_csv` or `pandas.read_excel` returns it. The columns are ``state``,
        ``action``, ``next_state``, ``probability``, and either ``reward`` or ``cost``, whatever
        their case, spacing or hyphens. Other columns, empty rows, repeats of the header and
        spaces around labels are ignored.
    start : label, list, array or mapping, optional
        As for `MDP`. The default is the state in the first row.

    Returns
    -------
    MDP
        It minimises if the table has a ``cost``. States and actions are in order of first
        appearance in their own columns, and a state and action with no rows is infeasible.

    Raises
    ------
    ValueError
        For anything ambiguous. The message gives the row's index and contents.

    Examples
    --------
    >>> import mdpconc as mc
    >>> mc.from_table({
    ...     "State": ["up", "up", "down"],
    ...     "Action": ["run", "run", "repair"],
    ...     "Next State": ["up", "down", "up"],
    ...     "Probability": [0.9, 0.1, 1],
    ...     "Cost": [0, 0, 500],
    ... })
    MDP
      states    2: up, down
      actions   2: run, repair
      outcomes  3, in 2 feasible pairs
      costs     0 to 500
      start     up
    """
    rows = _without_filler(_select_columns(_as_frame(table)))
    if rows.empty:
        raise ValueError("The table has no rows.")
    states, (state, next_state) = _labels(rows, "state", "next_state")
    actions, (action,) = _labels(rows, "action")
    unit = rows.columns[-1]
    probability, reward = _numbers(rows, "probability"), _numbers(rows, unit)
    _refuse(rows, (probability < 0) | (probability > 1.5), "probability", "must be from 0 to 1.")
    _refuse(
        rows,
        np.abs(reward) > MAX_REWARD,
        unit,
        f"must be of size at most {MAX_REWARD}. To forbid an action, leave its rows out.",
    )
    _refuse(
        rows,
        next_state > state.max(),
        "next_state",
        "has no rows of its own. Check its spelling; if the process ends there, add a row that "
        f"leads from it to itself with probability 1 and {unit} 0.",
    )
    _check_totals(rows, state * len(actions) + action, probability)
    columns = state, action, next_state, probability, reward
    return MDP.from_outcomes(
        *columns, states=states, actions=actions, start=start, minimize=unit == "cost"
    )


def _as_frame(table: Any) -> pd.DataFrame:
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
    missing = _COLUMNS.keys() - map(spelling.column_name, table.columns)
    if missing.intersection(map(spelling.column_name, table.index.names)):
        return table.reset_index([name for name in table.index.names if name not in table])
    return table


def _select_columns(frame: pd.DataFrame) -> pd.DataFrame:
    """The five columns under our names, with the reward or cost last."""
    found: dict[str, int] = {}
    for i, heading in enumerate(frame.columns):
        if name := _COLUMNS.get(spelling.column_name(heading)):
            if name in found:
                raise ValueError(
                    f"The table has two {name} columns, {frame.columns[found[name]]!r} and "
                    f"{heading!r}. Keep one."
                )
            found[name] = i
    units = [name for name in ("reward", "cost") if name in found]
    if len(units) == 2:
        raise ValueError("The table has both a reward and a cost column. Keep one, or net them.")
    missing = [name for name in _REQUIRED if name not in found] + ["reward or cost"] * (not units)
    if missing:
        headings = listing(frame.columns, lambda heading: f"{heading!r:.80}", most=30) or "none"
        raise ValueError(
            f"The table has no column for {', '.join(missing)}. Its columns are: {headings}. "
            + _header_advice(frame)
        )
    names = [*_REQUIRED, *units]
    return frame.iloc[:, [found[name] for name in names]].set_axis(names, axis=1)


def _header_advice(frame: pd.DataFrame) -> str:
    """Look for the header where a title or another separator would have left it."""
    # Under a title, pandas moves the cells that have no heading into the index.
    for i, cells in enumerate([frame.columns, *frame.head(30).itertuples(name=None)]):
        line = spelling.column_name(" ".join(map(str, cells)))
        if sum(name in line for name in _COLUMNS) < 4:
            continue
        advice = ["skiprows= set to the number of lines above the header"] * (i > 0)
        for cell in cells:
            marks = re.findall(r"[,;|\t]", str(cell)) or re.findall(" ", str(cell))
            if isinstance(cell, str) and len(marks) >= 4:
                advice.append(f"sep={marks[0]!r}")
                break
        if advice:
            return f"Read the file again with {', and '.join(advice)}."
    return "Rename them, or pass names= to pandas if the file has no header."


def _without_filler(rows: pd.DataFrame) -> pd.DataFrame:
    """Drop the rows in which every cell is empty or repeats its heading."""
    filler = np.arange(len(rows))
    for name in sorted(rows.columns):  # action first, as it has the fewest distinct cells
        codes, cells = _distinct(rows.iloc[filler], name)
        heading = spelling.column_name(name)
        idle = [cell == "" or spelling.column_name(cell) == heading for cell in cells]
        filler = filler[np.array([*idle, True])[codes]]
    return rows.iloc[np.delete(np.arange(len(rows)), filler)]


def _distinct(rows: pd.DataFrame, name: str) -> tuple[Array, list[Any]]:
    """Each row's position (-1 if empty) among the column's cells, in order of first appearance."""
    try:
        codes, cells = rows[name].factorize()
    except TypeError:
        raise ValueError(f"The {name} column must hold one label or number in each cell.") from None
    plain = cells.dtype.kind in "iu"
    return codes, cells.tolist() if plain else [spelling.label(cell) for cell in cells.tolist()]


def _numbers(rows: pd.DataFrame, name: str) -> Array:
    column = rows[name]
    if column.dtype.kind in "iuf":
        values = column.to_numpy(float, na_value=np.nan)
    else:
        values = np.array([spelling.number(cell) for cell in column.tolist()])
    if (wrong := np.isnan(values)).any():
        cell = column.iloc[wrong.argmax()]
        _refuse(rows, wrong, name, f"is not a number. {spelling.why_not_a_number(cell)}")
    if column.dtype.kind == "O" and rows["probability"].dtype.kind != "O":
        # pandas read one column as numbers and left this one as text, as decimal="," makes it.
        _refuse(
            rows,
            np.array([spelling.may_be_thousands(cell) for cell in column.tolist()]),
            name,
            "is text whose point may mark thousands. Pass thousands='.' to pandas if it does; "
            "otherwise store it as a number.",
        )
    return values


def _labels(rows: pd.DataFrame, *names: str) -> tuple[list[Hashable], list[Array]]:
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
        codes, cells = _distinct(rows, name)
        _refuse(rows, np.array([*(cell == "" for cell in cells), True])[codes], name, "")
        if rows[name].dtype.kind == "f":
            rounded = np.abs(rows[name].to_numpy(float)) >= 2**53
            _refuse(rows, rounded, name, "has lost digits. Read the file with dtype=str.")
        positions = np.array([known.get(cell, -1) for cell in cells])
        for code in np.flatnonzero(positions < 0).tolist():
            cell = cells[code]
            positions[code] = at = position.setdefault(spelling.meaning(cell), len(labels))
            if at == len(labels):
                labels.append(cell)
            if isinstance(cell, str) and first_spelling.setdefault(at, cell) != cell:
                _refuse(
                    rows,
                    codes == code,
                    name,
                    f"differs from {first_spelling[at]!r} only in case, spacing or number format. "
                    "Spell them alike, or give them clearly different names.",
                )
        columns.append(positions[codes])
        known = known or dict(zip(cells, positions.tolist(), strict=True))
    return labels, columns


def _check_totals(rows: pd.DataFrame, key: Array, probability: Array) -> None:
    _, pair = np.unique(key, return_inverse=True)
    totals = np.bincount(pair, probability)
    if (wrong := is_not_one(totals)[pair]).any():
        first = pair[wrong.argmax()]
        own, total = rows[pair == first], totals[first]
        state, action = (spelling.label(cell) for cell in own.iloc[:1, :2].astype(object).iloc[0])
        advice = ""
        if abs(total - 1) <= 0.011:
            advice = " If they were rounded, give seven decimals or more."
        elif total < 1:
            advice = " If a row seems to be missing, check how its state and action are spelt."
        elif own.astype(str).duplicated().any():
            advice = " Some of these rows are exact repeats."
        raise ValueError(
            f"Probabilities for state {state!r}, action {action!r} sum to {total:.9g}, not 1, in "
            f"the row{'s' * (len(own) > 1)} with index {listing(own.index)}.{advice}"
        )


def _refuse(rows: pd.DataFrame, wrong: Array, name: str, fault: str) -> None:
    """Name the first wrong row by its contents too, since its index is not its line in a file."""
    if not wrong.any():
        return
    row = rows.iloc[[wrong.argmax()]].astype(object)
    cells = row.mask(row.isna(), "").iloc[0]
    cell = cells[name]
    if isinstance(cell, str) and not spelling.label(cell):
        fault = "is empty. Fill it in, or drop the row."
        if name in _REQUIRED[:3]:
            fault += " If it holds NA, None or null, pass keep_default_na=False to pandas."
    else:
        fault = f"{spelling.label(cell) if name in _REQUIRED[:3] else cell!r:.60} {fault}"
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
