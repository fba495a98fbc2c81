"""Figures with sliders that work on a static page and in a notebook.

Every frame is drawn here, ahead of time, as inline SVG. The browser only chooses which to show.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from html import escape
from importlib.resources import files
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.ticker import MaxNLocator

from mdpconc.plots import _outline, look

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from mdpconc.laws.distribution import Distribution

__all__ = ["Frame", "Shape", "Slider", "curve", "hline", "law", "span", "vline"]

_SIDE = 1000  # shapes are drawn in whole units of a square this big, stretched to fit the page

# JupyterLab would move the focus to the cell, and use the arrow keys itself.
_KEEP_THE_KEYBOARD = "event.target.focus(); event.stopPropagation()"

_SHOW_CHOSEN_FRAME = """
const controls = [...this.querySelectorAll('select, input')];
for (const slider of this.querySelectorAll('input')) {
  slider.ariaValueText = slider.dataset.names.split('|')[slider.value];
  slider.nextElementSibling.value = slider.ariaValueText;
}
const chosen = controls.map(control => control.value).join();
for (const frame of this.querySelectorAll('[data-frame]'))
  frame.hidden = frame.dataset.frame !== chosen;
"""


@dataclass(frozen=True, eq=False)
class Shape:
    """One entry of a frame, made by `curve`, `law`, `span`, `vline` or `hline`.

    Examples
    --------
    >>> vline("mean", 3, "centre").kind
    'vline'
    """

    kind: str
    label: str
    quantity: str
    x: ArrayLike = ()
    y: ArrayLike = ()


def curve(label: str, x: ArrayLike, y: ArrayLike, quantity: str) -> Shape:
    """A line through the points, in the look of `quantity`, broken where they are not finite.

    Examples
    --------
    >>> curve("bound", [1, 4, 9], [1, 2, 3], "paper").y
    [1, 2, 3]
    """
    if np.ndim(x) != 1 or np.shape(x) != np.shape(y):
        raise ValueError(f"Curve {label!r} needs x and y of one length.")
    return Shape("curve", label, quantity, x, y)


def law(label: str, distribution: Distribution, quantity: str = "return") -> Shape:
    """A law as in `mdpconc.plots.law`, scaled so that its peak has height 1.

    Examples
    --------
    >>> import mdpconc as mc
    >>> ten_steps = mc.distribution(mc.solve(mc.examples.two_state()), 10)
    >>> law("exact law", ten_steps).kind
    'stems'
    """
    x, height, is_density = _outline(distribution)
    return Shape("area" if is_density else "stems", label, quantity, x, height / height.max())


def span(label: str, low: float, high: float, quantity: str) -> Shape:
    """An interval of the x axis, drawn as a bar in a row of its own above the other shapes.

    Examples
    --------
    >>> span("95%", 4133, 4429, "exact").x
    [4133, 4429]
    """
    return Shape("span", label, quantity, x=[low, high])


def vline(label: str, x: float, quantity: str) -> Shape:
    """A vertical line.

    Examples
    --------
    >>> vline("mean", 3, "centre").x
    [3]
    """
    return Shape("vline", label, quantity, x=[x])


def hline(label: str, y: float, quantity: str) -> Shape:
    """A horizontal line.

    Examples
    --------
    >>> hline("limit", 2, "paper").y
    [2]
    """
    return Shape("hline", label, quantity, y=[y])


@dataclass(frozen=True)
class Frame:
    """What one setting of the controls shows: shapes, and a line of text that describes them.

    Examples
    --------
    >>> Frame([vline("mean", 3, "centre")], "The mean is 3.").text
    'The mean is 3.'
    """

    shapes: Sequence[Shape]
    text: str


@dataclass(frozen=True, repr=False)
class Slider:
    """A figure with controls, displayed when it is the last line of a notebook cell.

    Parameters
    ----------
    frames : mapping of tuple to Frame
        A frame for every combination of the controls' values. A control whose values are strings
        is a menu; otherwise it is a slider. Values keep their order of first appearance.
    controls : sequence of str
        The name of each control.
    xlabel, ylabel : str
        Plain text, like all labels here.
    description : str
        What the figure shows, for those who cannot see it.
    start : tuple, optional
        The frame shown first. By default, the first one.
    xlim, ylim : pair of float, optional
        By default each frame is fitted to its shapes.
    logx, logy : bool
        Whether an axis is logarithmic.

    Examples
    --------
    >>> import mdpconc as mc
    >>> from mdpconc import sliders
    >>> ev, frames = mc.solve(mc.examples.river_swim()), {}
    >>> for T in [100, 1000]:
    ...     band = mc.interval(ev, T, method="freedman")
    ...     shapes = [
    ...         sliders.law("exact law", mc.distribution(ev, T)),
    ...         sliders.span("Freedman", band.low, band.high, "freedman"),
    ...     ]
    ...     frames[T,] = sliders.Frame(shapes, f"The interval is {band.width:.0f} wide.")
    >>> sliders.Slider(
    ...     frames, ["T"], xlabel="return", ylabel="relative probability", description="A law."
    ... )
    <Slider over T: 2 frames>
    """

    frames: Mapping[tuple, Frame]
    controls: Sequence[str]
    _: KW_ONLY
    xlabel: str
    ylabel: str
    description: str
    start: tuple | None = None
    xlim: tuple[float, float] | None = None
    ylim: tuple[float, float] | None = None
    logx: bool = False
    logy: bool = False

    def __post_init__(self) -> None:
        if not self.frames:
            raise ValueError("A slider needs at least one frame.")
        for key in self.frames:
            if not isinstance(key, tuple) or len(key) != len(self.controls):
                raise ValueError(f"Key {key!r} must be a tuple of values for {self.controls}.")
        for key in [*product(*self._choices()), *([self.start] if self.start else [])]:
            if key not in self.frames:
                raise ValueError(f"There is no frame for {key!r}.")

    def __repr__(self) -> str:
        return f"<Slider over {', '.join(self.controls)}: {len(self.frames)} frames>"

    def _repr_html_(self) -> str:
        choices, start = self._choices(), self.start or next(iter(self.frames))
        frames = []
        for key, frame in self.frames.items():
            index = ",".join(str(c.index(value)) for c, value in zip(choices, key, strict=True))
            hidden = "" if key == start else " hidden"
            frames.append(f'<div data-frame="{index}"{hidden}>{self._draw(frame)}</div>')
        return "\n".join(
            [
                f"<style>{files('mdpconc').joinpath('sliders.css').read_text('utf-8')}</style>",
                # An untrusted notebook loses the style sheet and the SVG, and shows only this hint.
                '<p class="mdpconc-slider-hint">Run this cell to see the interactive figure.</p>',
                '<div class="mdpconc-slider tex2jax_ignore mathjax_ignore" style="display: none"',
                f'role="group" onkeydown="{_KEEP_THE_KEYBOARD}"',
                f'aria-label="{escape(self.description)}" oninput="{_SHOW_CHOSEN_FRAME}">',
                *map(_control, self.controls, choices, start),
                '<div class="panel" aria-live="polite">',
                *frames,
                "</div></div>",
            ]
        )

    def _choices(self) -> list[list]:
        return [list(dict.fromkeys(values)) for values in zip(*self.frames, strict=True)]

    def _draw(self, frame: Frame) -> str:
        spans = [shape for shape in frame.shapes if shape.kind == "span"]
        row = min(60, 500 // max(len(spans), 1))
        x_axis = _Axis([s.x for s in frame.shapes], self.xlim, self.logx, _SIDE)
        heights = [s.y for s in frame.shapes]
        heights += [[0] for s in frame.shapes if s.kind in ("area", "stems")]
        y_axis = _Axis(heights, self.ylim, self.logy, _SIDE - row * len(spans))

        paths, keys = [], []
        for shape in frame.shapes:
            x, y = x_axis.place(shape.x), _SIDE - y_axis.place(shape.y)
            if shape.kind == "span":
                y = np.array([row * spans.index(shape) + row // 2])
            paths.append(f'<path d="{_trace(shape.kind, x, y)}" {_paint(shape)}/>')
            sample = f'<svg width="34" height="10"><path d="M0 5H34" {_paint(shape)}/></svg>'
            keys.append(f'<span class="key">{sample}{escape(str(shape.label))}</span>')

        # Text is placed in percentages outside the stretched square, so it keeps its size.
        x_ticks = "".join(
            f'<line x1="{at:g}%" x2="{at:g}%" y2="100%"/>'
            f'<text x="{at:g}%" y="100%" dy="18">{name}</text>'
            for at, name in x_axis.ticks()
        )
        y_ticks = "".join(
            f'<line y1="{100 - at:g}%" y2="{100 - at:g}%" x2="100%"/>'
            f'<text x="-5" y="{100 - at:g}%" dy="4">{name}</text>'
            for at, name in y_axis.ticks()
        )
        return (
            f'<svg class="chart" role="img" aria-label="{escape(self.description)}">'
            f'{x_ticks}<g class="y">{y_ticks}</g>'
            f'<text x="50%" y="100%" dy="38">{escape(self.xlabel)}</text>'
            f'<text transform="rotate(-90)" x="-125" y="-46">{escape(self.ylabel)}</text>'
            f'<svg viewBox="0 0 {_SIDE} {_SIDE}" preserveAspectRatio="none">{"".join(paths)}</svg>'
            f'</svg>{" ".join(keys)}<div class="note">{escape(frame.text)}</div>'
        )


class _Axis:
    """Maps data to whole drawing units from 0 to `length`."""

    def __init__(
        self, data: list[ArrayLike], limits: tuple[float, float] | None, log: bool, length: int
    ) -> None:
        self.log, self.length = log, length
        values = self._scale(limits or np.concatenate([np.empty(0), *data]))
        values = values[np.isfinite(values)]
        low, high = (values.min(), values.max()) if values.size else (0.0, 1.0)
        if not limits or low == high:
            margin = 0.04 * (high - low) or 1.0
            low, high = (0.0 if low == 0 < high else low - margin), high + margin
        self.low, self.high = low, high

    def _scale(self, values: ArrayLike) -> np.ndarray:
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.log10(values) if self.log else np.asarray(values, dtype=float)

    def place(self, values: ArrayLike) -> np.ndarray:
        units = (self._scale(values) - self.low) / (self.high - self.low) * self.length
        # Rounding twice settles a near tie the same way on every processor.
        return units.round(5).round()

    def ticks(self) -> list[tuple[float, str]]:
        """Position, as a percentage of the square, and text of each tick."""
        locator = MaxNLocator(5, steps=[1, 2, 5, 10], integer=self.log)
        values = np.asarray(locator.tick_values(self.low, self.high))
        values = 10**values if self.log else values
        return [
            (100 * at / _SIDE, _number(value, 3 if self.log else 9))
            for at, value in zip(self.place(values) + 0.0, values, strict=True)
            if 0 <= at <= self.length
        ]


def _trace(kind: str, x: np.ndarray, y: np.ndarray) -> str:
    """SVG path data. Infinite marks go just off the square, which clips them."""
    if kind == "curve":
        finite = np.isfinite(x) & np.isfinite(y)
        moves = np.where(np.r_[False, finite[:-1]], "L", "M")[finite]
        return "".join(map("{}{:z.0f} {:z.0f}".format, moves, x[finite], y[finite]))
    xs, ys = (np.nan_to_num(v, nan=-50).clip(-50, _SIDE + 50).astype(int) for v in (x, y))
    match kind:
        case "area":
            return f"M{xs[0]} {_SIDE} {' '.join(map('{} {}'.format, xs, ys))}V{_SIDE}"
        case "stems":
            return "".join(f"M{a} {_SIDE}V{b}" for a, b in zip(xs, ys, strict=True))
        case "span":
            return f"M{xs[0]} {ys[0]}H{xs[1]}" + "".join(f"M{a} {ys[0] - 20}v40" for a in xs)
        case "vline":
            return f"M{xs[0]} 0V{_SIDE}"
        case _:
            return f"M0 {ys[0]}H{_SIDE}"


def _paint(shape: Shape) -> str:
    style = look(shape.quantity)
    color, linestyle = style["color"], style["linestyle"]
    dashes = "none" if linestyle == "-" else " ".join(f"{2 * d:g}" for d in linestyle[1])
    fill = color if shape.kind == "area" else "none"
    return f'stroke="{color}" stroke-dasharray="{dashes}" fill="{fill}"'


def _control(name: str, values: list, start: Any) -> str:
    chosen = values.index(start)
    if any(isinstance(value, str) for value in values):
        options = "".join(
            f'<option value="{i}"{" selected" * (i == chosen)}>{escape(str(value))}</option>'
            for i, value in enumerate(values)
        )
        widget = f'<select autocomplete="off">{options}</select>'
    else:
        names = [f"{value:,.10g}" for value in values]
        widget = (
            f'<input type="range" max="{len(values) - 1}" value="{chosen}" autocomplete="off"'
            f' data-names="{"|".join(names)}" aria-valuetext="{names[chosen]}">'
            f'<output aria-hidden="true">{names[chosen]}</output>'
        )
    return f"<label><span>{escape(name)}</span>{widget}</label>"


def _number(value: float, digits: int) -> str:
    """The shorter of 20000 and 2e4, to keep the ticks apart on a phone."""
    plain = np.format_float_positional(value + 0.0, digits, fractional=False, trim="-")
    short = np.format_float_scientific(value, digits - 1, trim="-", exp_digits=1).replace("+", "")
    return plain if len(plain) <= max(len(short), 5) else short
