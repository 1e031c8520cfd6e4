"""Matplotlib charts of a solution. Each takes the axes to draw on, or makes its own."""

from __future__ import annotations

import math
from itertools import islice
from typing import Any

import numpy as np

from pdgfast.display import printable, probability, signature
from pdgfast.errors import InfeasibleError, InputError, check_type, require
from pdgfast.model import Edge, Names
from pdgfast.model.names import chosen, listing
from pdgfast.plot.dot import colour
from pdgfast.plot.findings import column_label, compare, row_label
from pdgfast.solution import Solution

N_EDGES = 20  # bars in a blame chart, by default
N_TABLES = 4
MAX_TABLES = 100  # a figure has at most 2^16 pixels on a side
MAX_ROWS, MAX_COLUMNS = 12, 8  # of a table, so that its numbers stay legible
MAX_LABEL = 48
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}  # a name with $ stays text


def _subplots(*grid: int, size: tuple[float, float], **options: Any) -> Any:
    pyplot = require("matplotlib.pyplot", "plot")
    return pyplot.subplots(*grid, figsize=size, layout="constrained", **options)


def _check_feasible(solution: Solution) -> None:
    check_type(solution, Solution, "what is plotted")
    if solution.status == "infeasible":
        raise InfeasibleError(f"the edges {listing(solution.conflict)} rule out every world")


def blame(solution: Solution, top: int = N_EDGES, ax: Any = None) -> Any:
    """A bar for each of the `top` most blamed edges. Returns the axes."""
    _check_feasible(solution)
    if not isinstance(top, (int, np.integer)) or top < 1:
        raise InputError(f"top must be an integer of at least 1, not {top!r}")
    worst = dict(islice(solution.blame.items(), top))
    names, nats = list(worst), [max(value, 0) for value in worst.values()]
    if ax is None:
        _, ax = _subplots(size=(7, 1.2 + 0.28 * len(names)))
    colours = [colour(value / max(nats) if value else 0) for value in nats]
    ax.bar_label(ax.barh(range(len(names)), nats, color=colours), fmt="%.3g", padding=3)
    ax.set_yticks(range(len(names)), [printable(name, MAX_LABEL) for name in names], **PLAIN)
    ax.set(xlabel="blame (nats)", ylim=(len(names) - 0.4, -0.6), xmargin=0.15)
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def tables(solution: Solution, edges: Names | None = None) -> Any:
    """Each stated table beside the resolved one; by default, the most blamed. Returns the figure.

    A large table shows its most blamed rows, and the columns that move most.
    """
    _check_feasible(solution)
    known = solution.model.edges
    names = list(solution.blame)[:N_TABLES] if edges is None else chosen(edges, known, "edge")
    if not 0 < len(names) <= MAX_TABLES:
        raise InputError(f"a figure shows from 1 to {MAX_TABLES} edges, not {len(names)}")
    n_rows = [math.prod(known[name].table.shape[: len(known[name].given)]) for name in names]
    heights = [0.3 * min(n, MAX_ROWS) for n in n_rows]
    size = (10, sum(heights) + 1.1 * len(names))
    figure, grid = _subplots(len(names), 2, size=size, squeeze=False, height_ratios=heights)
    for name, pair in zip(names, grid, strict=True):
        _draw_pair(solution, known[name], *pair)
    return figure


def _draw_pair(solution: Solution, edge: Edge, left: Any, right: Any) -> None:
    both, variables = compare(solution, edge), solution.variables
    rows = sorted(both.worst_rows(MAX_ROWS))
    columns = both.worst_columns(rows, MAX_COLUMNS)
    heads = [printable(column_label(variables, edge, c), MAX_LABEL // 3) for c in columns]
    stated = f"{edge.name} states {signature(edge.target, edge.given)}"
    for ax, table, title in ((left, both.stated, stated), (right, both.resolved, "resolved")):
        shown = table[np.ix_(rows, columns)]
        ax.imshow(shown, cmap="Blues", vmin=0, vmax=1, aspect="auto")
        for (i, j), p in np.ndenumerate(shown):
            ink = "white" if p > 0.6 else "black"
            ax.text(j, i, probability(p), ha="center", va="center", color=ink, size=8)
        ax.set_xticks(range(len(columns)), heads, size=8, **PLAIN)
        ax.set_yticks([])
        ax.set_title(printable(title, MAX_LABEL), size=10, **PLAIN)
    if edge.given:
        labels = [printable(row_label(variables, edge, row), MAX_LABEL) for row in rows]
        left.set_yticks(range(len(rows)), labels, size=8, **PLAIN)


def bounds(solution: Solution) -> Any:
    """The two bounds over the iterations, and the gap on a log scale. Returns the figure."""
    _check_feasible(solution)
    history = np.reshape(solution.history, (-1, 3))
    if not len(history):  # solved in closed form
        history = np.array([[0, solution.lower_bound, solution.inconsistency]])
    steps, lower, upper = np.where(np.isfinite(history), history, np.nan).T
    figure, (above, below) = _subplots(2, 1, size=(7, 5), sharex=True)
    above.plot(steps, upper, ".-", color=colour(1), label="upper bound: the best score")
    above.plot(steps, lower, ".-", color="#2563a8", label="lower bound: the certificate")
    above.set_ylabel("nats")
    above.legend(frameon=False)
    open_gap = upper > lower
    below.plot(steps[open_gap], (upper - lower)[open_gap], ".-", color="#1c2430")
    below.set(xlabel="iteration", ylabel="gap", yscale="log" if open_gap.any() else "linear")
    return figure
