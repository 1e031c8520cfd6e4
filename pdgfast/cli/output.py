"""Results on standard output: aligned text for people, strict JSON for programs."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from pdgfast.arrays import Floats
from pdgfast.display import number, printable
from pdgfast.model import Variables

MAX_PADDING = 40  # one long name does not push a whole column aside


def print_table(rows: Iterable[Sequence[str]], title: str = "") -> None:
    """Left-aligned columns; with a title, after an empty line and indented."""
    cells = [[printable(cell) for cell in row] for row in rows]
    if not cells:
        return
    if title:
        print(f"\n{title}")
    widths = [min(max(map(len, column)), MAX_PADDING) for column in zip(*cells, strict=True)]
    for row in cells:
        print(("  " * bool(title) + "  ".join(map(str.ljust, row, widths))).rstrip())


def by_state(variables: Variables, vectors: Mapping[str, Floats]) -> dict[str, dict[str, float]]:
    return {v: dict(zip(variables[v], p.tolist(), strict=True)) for v, p in vectors.items()}


def print_marginals(marginals: Mapping[str, Mapping[str, float]], title: str = "") -> None:
    rows = (
        (name, "   ".join(f"{state}: {number(p)}" for state, p in states.items()))
        for name, states in marginals.items()
    )
    print_table(rows, title)


def print_json(result: Mapping[str, Any]) -> None:
    import json

    print(json.dumps(_strict(result), indent=2, allow_nan=False))


def _strict(value: Any) -> Any:
    """Infinity as "inf" and NaN as null, as JSON has neither."""
    if isinstance(value, Mapping):
        return {key: _strict(item) for key, item in value.items()}
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(float(value))
    return value
