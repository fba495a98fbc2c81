"""One colour-blind-safe look for the book, and its three recurring figures.

Importing this module changes no setting: call ``plt.style.use(plots.STYLE)`` to adopt the look.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import cycle
from typing import TYPE_CHECKING, Any

import matplotlib.pyplot as plt
import numpy as np
import seaborn as sns
from matplotlib.rcsetup import cycler
from scipy.ndimage import gaussian_filter1d

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from numpy.typing import ArrayLike

    from mdpconc.guarantees.interval import Interval
    from mdpconc.laws.distribution import Distribution
    from mdpconc.simulation.simulate import Paths

__all__ = ["STYLE", "fan", "law", "look", "widths"]

_BLUE, _ORANGE, _GREEN, _RED, _PINK, _TAN, _, _GREY, _, _SKY = sns.color_palette(
    "colorblind"
).as_hex()
_INK, _INDIGO, _WINE = "#222222", "#332288", "#882255"

_SOLID, _DASHED, _DOTTED = "-", (0, (4, 2)), (0, (1, 1.5))
_LONG, _DASH_DOT, _DASH_DOT_DOT = (0, (8, 2)), (0, (5, 1.5, 1, 1.5)), (0, (5, 1.5, 1, 1.5, 1, 1.5))

# Each group may share a figure, so line style repeats what colour says.
_LOOKS = {
    # The decomposition
    "return": (_GREY, _SOLID),
    "centre": (_INK, _DASHED),
    "martingale": (_INDIGO, _LONG),
    "boundary": (_TAN, _DASH_DOT),
    "variance": (_GREEN, _DASHED),
    # The constants
    "sigma": (_GREEN, _DASH_DOT_DOT),
    "max deviation": (_ORANGE, _SOLID),
    "span": (_INDIGO, _DASHED),
    "diameter": (_PINK, _LONG),
    # The paper's bounds
    "paper": (_RED, _SOLID),
    "paper part 2": (_RED, _DASH_DOT),
    "as printed": (_WINE, _DOTTED),
    "corrected": (_GREEN, _LONG),
    # Sharper answers
    "azuma": (_ORANGE, _DASHED),
    "hoeffding": (_PINK, _DASH_DOT),
    "freedman": (_GREEN, _DOTTED),
    "chernoff": (_SKY, _LONG),
    "exact": (_BLUE, _SOLID),
    "envelope": (_INDIGO, _DASH_DOT_DOT),
    "normal": (_INK, _DOTTED),
    # Comparisons
    "policy a": (_SKY, _SOLID),
    "policy b": (_WINE, _DASHED),
    "independent": (_TAN, _LONG),
    "shared": (_GREEN, _SOLID),
    # Learning
    "ucrl2": (_PINK, _SOLID),
    "posterior sampling": (_BLUE, _DASH_DOT),
    "cumulative": (_INK, _SOLID),
    "interim": (_ORANGE, _LONG),
    "gap": (_SKY, _DASHED),
}
_SYNONYMS = {"paths": "return", "mean": "centre", "false": "as printed", "best": "exact"}
_SPARE_LOOKS = ("exact", "azuma", "freedman", "hoeffding", "envelope", "independent", "as printed")

# Bands and marks fill the axes, so their legend goes above them.
_ABOVE: dict[str, Any] = {"loc": "lower center", "bbox_to_anchor": (0.5, 0.98), "ncols": 2}

#: Settings for ``plt.style.use``. The type is large so that a figure survives a phone's screen.
STYLE: dict[str, Any] = {
    **sns.axes_style("ticks"),
    "axes.prop_cycle": cycler(color=[_BLUE, _ORANGE, _GREEN, _RED, _PINK, _SKY, _TAN, _GREY]),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": "medium",
    "figure.constrained_layout.use": True,
    "figure.dpi": 110,
    "figure.figsize": (6.4, 4.1),
    "font.sans-serif": ["DejaVu Sans"],  # ships with matplotlib, so the same everywhere
    "font.size": 13,
    "image.cmap": "cividis",
    "legend.edgecolor": "none",
    "legend.fontsize": 12,
    "legend.framealpha": 0.85,
    "legend.handlelength": 2.6,
    "legend.labelspacing": 0.3,
    "lines.linewidth": 2,
}


def look(quantity: str) -> dict[str, Any]:
    """Colour and line style that a quantity keeps throughout the book.

    Parameters
    ----------
    quantity : str
        Such as ``"martingale"``, ``"paper"``, ``"freedman"`` or ``"policy A"``, in any case.
        An unknown name raises an error that lists them all.

    Returns
    -------
    dict
        The keyword arguments ``color`` and ``linestyle``.

    Examples
    --------
    >>> from mdpconc import plots
    >>> plots.look("exact")
    {'color': '#0173b2', 'linestyle': '-'}
    """
    name = _canonical(quantity)
    if name not in _LOOKS:
        raise ValueError(f"Unknown quantity {quantity!r}: choose from {[*_LOOKS, *_SYNONYMS]}.")
    color, linestyle = _LOOKS[name]
    return {"color": color, "linestyle": linestyle}


def fan(
    paths: Paths,
    bands: Mapping[str, Interval] | None = None,
    *,
    centre: ArrayLike | None = None,
    quantities: Sequence[str] | None = None,
    n_shown: int = 50,
    ax: Axes | None = None,
) -> Axes:
    """Draw simulated returns against time, between the ends of any number of intervals.

    Parameters
    ----------
    paths : Paths
        Simulated at an array of times.
    bands : mapping of str to Interval, optional
        Intervals at those same times, by legend label.
    centre : array_like, optional
        Subtracted from the paths and the bands: a number, or one for each time.
    quantities : sequence of str, optional
        The `look` of each band. By default a label that names a quantity takes its look.
    n_shown : int
        Only this many paths are drawn, the first ones.
    ax : Axes, optional
        By default a new figure is made.

    Returns
    -------
    Axes

    Examples
    --------
    >>> import numpy as np
    >>> import mdpconc as mc
    >>> from mdpconc import plots
    >>> ev, T = mc.solve(mc.examples.river_swim()), np.arange(10, 501, 10)
    >>> bands = {"Freedman": mc.interval(ev, T, method="freedman")}
    >>> ax = plots.fan(mc.simulate(ev, T, rng=0), bands, centre=ev.gain * T)
    >>> ax.get_ylabel()
    'return minus centre'
    """
    T = _times(paths.T, "paths")
    shift = np.asarray(0.0 if centre is None else centre)
    if shift.shape not in ((), T.shape):
        raise ValueError(f"centre has shape {shift.shape}: give one number, or {T.size}.")
    if n_shown < 1:
        raise ValueError(f"n_shown must be at least 1, not {n_shown}.")
    for label, band in (bands or {}).items():
        if not np.array_equal(band.T, T):
            raise ValueError(f"Band {label!r} must be computed at the times of the paths.")

    ax = ax or plt.subplots()[1]
    shown = paths.returns[:n_shown] - shift
    lines = ax.plot(T, shown.T, linewidth=0.8, alpha=0.6, **look("return"))
    lines[0].set_label(f"{len(shown)} simulated path{'s' if len(shown) > 1 else ''}")
    for label, band, style in _styled(bands, quantities):
        ax.plot(T, band.low - shift, label=label, **style)
        ax.plot(T, band.high - shift, **style)
    ax.set(xlabel="time $T$", ylabel="return" if centre is None else "return minus centre")
    ax.margins(x=0)
    ax.legend(**_ABOVE)
    return ax


def law(
    distribution: Distribution,
    intervals: Mapping[str, Interval] | None = None,
    *,
    quantiles: Sequence[float] = (),
    quantities: Sequence[str] | None = None,
    label: str = "exact law",
    quantity: str = "return",
    ax: Axes | None = None,
) -> Axes:
    """Draw the law of the return, with quantiles or the ends of intervals marked.

    Up to 60 atoms are drawn as stems. More are drawn as a density, blurred over 1% of the range
    shown, because bins would beat against the lattice. Tails of mass 1e-5 are left out.

    Parameters
    ----------
    distribution : Distribution
    intervals : mapping of str to Interval, optional
        Intervals at one time, by legend label.
    quantiles : sequence of float
        Probabilities whose quantiles are marked.
    quantities : sequence of str, optional
        The `look` of each interval. By default a label that names a quantity takes its look.
    label, quantity : str
        Legend label and `look` of the law itself, to tell two laws apart.
    ax : Axes, optional
        By default a new figure is made.

    Returns
    -------
    Axes

    Examples
    --------
    >>> import mdpconc as mc
    >>> from mdpconc import plots
    >>> ev = mc.solve(mc.examples.river_swim())
    >>> ax = plots.law(mc.distribution(ev, 500), {"best": mc.interval(ev, 500)})
    >>> ax.get_ylabel()
    'probability density'
    """
    for name, interval in (intervals or {}).items():
        if np.size(interval.T) != 1:
            raise ValueError(f"Interval {name!r} must be at one time, not {np.size(interval.T)}.")

    ax = ax or plt.subplots()[1]
    x, height, is_density = _outline(distribution)
    if is_density:
        ax.fill_between(x, height, color=look(quantity)["color"], alpha=0.3, linewidth=0)
        ax.plot(x, height, label=_plain(label), linewidth=1.5, **look(quantity))
    else:
        ax.vlines(x, 0, height, label=_plain(label), linewidth=3, **look(quantity))
    for p in quantiles:
        at = float(distribution.icdf(p))
        ax.axvline(at, ymax=0.7, linewidth=1.2, **look("centre"))
        ax.text(at, 0.71, f"{100 * p:g}%", ha="center", transform=ax.get_xaxis_transform())
    for name, interval, style in _styled(intervals, quantities):
        ax.axvline(np.asarray(interval.low).item(), label=name, **style)
        ax.axvline(np.asarray(interval.high).item(), **style)
    ax.set(xlabel="return", ylabel="probability density" if is_density else "probability")
    ax.set_ylim(0, auto=None)
    ax.legend(**_ABOVE)
    return ax


def widths(
    intervals: Mapping[str, Interval],
    *,
    quantities: Sequence[str] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the width of each interval against time, on logarithmic axes.

    Parameters
    ----------
    intervals : mapping of str to Interval
        Intervals at an array of times, by legend label. Widths of zero are left out.
    quantities : sequence of str, optional
        The `look` of each interval. By default a label that names a quantity takes its look.
    ax : Axes, optional
        By default a new figure is made.

    Returns
    -------
    Axes

    Examples
    --------
    >>> import mdpconc as mc
    >>> from mdpconc import plots
    >>> ev, T = mc.solve(mc.examples.river_swim()), [100, 1000, 10_000]
    >>> ax = plots.widths({m: mc.interval(ev, T, method=m) for m in ["azuma", "freedman"]})
    >>> [line.get_label() for line in ax.lines]
    ['azuma', 'freedman']
    """
    ax = ax or plt.subplots()[1]
    for label, interval, style in _styled(intervals, quantities):
        ax.plot(_times(interval.T, f"interval {label!r}"), interval.width, label=label, **style)
    ax.set(xlabel="time $T$", ylabel="width of the interval", xscale="log")
    ax.set_yscale("log", nonpositive="mask")
    ax.legend()
    return ax


def _outline(distribution: Distribution) -> tuple[np.ndarray, np.ndarray, bool]:
    """Points that picture a law, and whether they trace a density rather than atoms."""
    low, high = float(distribution.icdf(1e-5)), float(distribution.icdf(1 - 1e-5))
    values, mass = distribution.values, distribution.probabilities
    shown = (values >= low) & (values <= high) & (mass > 1e-12)
    if shown.sum() <= 60:
        return values[shown], mass[shown], False
    blur = 80  # in cells, of which the range has 8000
    cell = (high - low) / (100 * blur)
    # An irrational offset keeps atoms off the edges, where rounding would choose their cell.
    edges = low + cell * (np.arange(-4 * blur, 104 * blur + 2) - np.sqrt(0.3))
    cells, _ = np.histogram(values[shown], edges, weights=mass[shown])
    density = gaussian_filter1d(cells, blur, mode="constant") / cell
    return (edges[:-1] + cell / 2)[:: blur // 2], density[:: blur // 2], True


def _styled(
    intervals: Mapping[str, Interval] | None, quantities: Sequence[str] | None
) -> Iterator[tuple[str, Interval, dict[str, Any]]]:
    """Each interval with its legend label and its look."""
    intervals = intervals or {}
    if quantities is None:
        names = [_canonical(label) for label in intervals]
        spare = cycle([name for name in _SPARE_LOOKS if name not in names] or _SPARE_LOOKS)
        quantities = [name if name in _LOOKS else next(spare) for name in names]
    if len(quantities) != len(intervals):
        raise ValueError(f"quantities must list one name for each of {list(intervals)}.")
    for (label, interval), quantity in zip(intervals.items(), quantities, strict=True):
        yield _plain(label), interval, look(quantity)


def _canonical(quantity: object) -> str:
    name = str(quantity).lower()
    return _SYNONYMS.get(name, name)


def _plain(label: object) -> str:
    """Stop matplotlib from reading dollars as TeX and a leading underscore as "hide me"."""
    text = str(label).replace("$", r"\$")
    return "\N{ZERO WIDTH SPACE}" + text if text.startswith("_") else text


def _times(T: ArrayLike, owner: str) -> np.ndarray:
    if np.size(T) < 2:
        raise ValueError(f"The {owner} must cover several times: pass an array as T.")
    return np.asarray(T)
