"""Refusing a tree that would not fit, before it is allocated."""

from __future__ import annotations

import math
from collections.abc import Sequence

from pdgfast.errors import TooLargeError
from pdgfast.model import Variables
from pdgfast.model.edge import checked_weight
from pdgfast.model.names import listing
from pdgfast.resources import in_bytes, memory_budget

MAX_CLIQUE = 1 << 30  # the kernels index a clique with 32 bits
TRIVIAL = 1 << 24  # bytes that need no look at the machine


def check_fits(
    job: str, size: float, widest: Sequence[str], variables: Variables, max_memory: float | None
) -> None:
    """Raise unless `size` bytes are within the budget and the `widest` clique can be indexed."""
    entries = math.prod([len(variables[name]) for name in widest])
    if max_memory is not None:
        budget = checked_weight(max_memory, "max_memory", infinite=True)
    else:
        budget = memory_budget() if size > TRIVIAL else TRIVIAL
    if size <= budget and entries <= MAX_CLIQUE:
        return
    limit = in_bytes(budget) if size > budget else f"{MAX_CLIQUE:,} entries in a clique"
    raise TooLargeError(
        f"the model is too wide: {job} needs at least {in_bytes(size)} ({size:.3g} bytes), and the "
        f"limit is {limit}. The widest clique has {min(entries, 1e300):.3g} entries "
        f"over {len(widest)} variables: {listing(widest)}"
    )
