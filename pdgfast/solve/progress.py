"""A progress bar for a solve."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

DELAY = 0.5  # seconds before a bar appears


def bar(**options: Any) -> Any:
    from tqdm import tqdm

    return tqdm(delay=DELAY, leave=False, **options)


@contextmanager
def gap_bar(tol: float) -> Iterator[Callable[[float, float, float], None]]:
    """A callback that shows how many of the digits that `tol` asks for are proved."""
    digits = max(-math.log10(tol), 1)
    layout = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}{postfix}"
    with bar(desc="solving", total=digits, bar_format=layout, miniters=0) as shown:

        def show(iterations: float, lower: float, upper: float) -> None:
            gap = (upper - lower) / max(1, abs(upper)) if upper - lower < math.inf else 1
            text = f"{lower:.7g} to {upper:.7g}, {iterations:.0f} iterations"
            shown.set_postfix_str(text, refresh=False)
            shown.update(-math.log10(min(max(gap, tol), 1)) - shown.n)

        yield show
