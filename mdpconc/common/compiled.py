"""How hot loops are compiled, and how their work is shared between threads."""

import os
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import pairwise
from threading import Event
from typing import Any

import numba
import numpy as np
from tqdm import tqdm

EPS = float(np.finfo(float).eps)
N_THREADS: int = numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]

# Indexing with an unsigned number spares numba a test for negative indices.
index: Any = np.uint64


def kernel(function: Callable[..., Any]) -> Any:
    """Compile on first use, free of the interpreter lock, with sums in any order."""
    options: Any = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract"}}
    return _compile(function, options)


def exact_kernel(function: Callable[..., Any]) -> Any:
    """Like `kernel`, but round exactly as written, so that every processor agrees."""
    return _compile(function, {"nogil": True, "error_model": "numpy"})


def _compile(function: Callable[..., Any], options: Any) -> Any:
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # a read-only install and no home folder: nowhere to keep a cache
        return numba.njit(**options)(function)


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One pool for each process, because threads do not survive a fork."""
    return ThreadPoolExecutor(N_THREADS)


def in_slices(loop: Callable[..., Any], n: int, work: float, *args: Any) -> list[Any]:
    """Call ``loop(begin, end, *args)`` on slices of ``range(n)``, in threads if that pays."""
    parts = int(min(N_THREADS, 1 + work // 200_000))
    first, *rest = pairwise(n * k // parts for k in range(parts + 1))
    others = [_pool(os.getpid()).submit(loop, *ends, *args) for ends in rest]
    return [loop(*first, *args), *(other.result() for other in others)]


def both_sides(upper_end: Callable[[int], Any], work: float) -> Any:
    """The low and high ends of a band, where ``upper_end(sign)`` bounds ``sign * R`` from above."""

    def ends(begin: int, end: int) -> list[Any]:
        return [sign * upper_end(sign) for sign in (-1, 1)[begin:end]]

    return np.array([side for part in in_slices(ends, 2, work) for side in part])


def run_with_progress(
    job: Callable[[Any], Any], items: Sequence[Any], total_steps: int, n_threads: int
) -> None:
    """Drain the generator ``job(item)`` for each item; it yields the steps that it has taken.

    A bar appears after two seconds on a terminal or in a live notebook. Ctrl-C, or an error in
    one job, stops the others at their next yield.
    """
    stop = Event()

    def drain(item: Any) -> None:
        for steps in () if stop.is_set() else job(item):
            bar.update(steps)
            if stop.is_set():
                return

    bar = tqdm(total=total_steps, unit="step", unit_scale=True, delay=2, disable=_no_audience())
    with bar, ThreadPoolExecutor(n_threads) as pool:
        try:
            list((pool.map if min(n_threads, len(items)) > 1 else map)(drain, items))
        finally:
            stop.set()


def _no_audience() -> bool | None:
    """tqdm's ``disable``. A notebook takes keyboard input only when a person is running it."""
    shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
    if hasattr(shell, "kernel"):
        return not shell.kernel.get_parent().get("content", {}).get("allow_stdin")  # type: ignore[union-attr]
    return None
