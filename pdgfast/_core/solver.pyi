from collections.abc import Callable
from typing import TypedDict

from pdgfast._core.reduction import Reduction
from pdgfast.arrays import Floats, Ints
from pdgfast.model.packed import Packed
from pdgfast.solve.settings import Settings

STATUSES: tuple[str, ...]

class Outcome(TypedDict):
    status: str
    lower: float
    upper: float
    error: float
    residual: float
    iterations: int
    idef: float
    proved: bool  # whether the value meets the tolerance, whatever the distribution does
    # For a distribution. `mass` and `multiplier` begin with the edges' entries.
    mass: Floats
    multiplier: Floats
    log_tables: Floats
    theta: Floats
    history: Floats
    blame: Floats
    # For the status "nonconvex".
    convex_gamma: float
    nonconvex: list[int]

def solve(
    reduction: Reduction,
    packed: Packed,
    settings: Settings,
    spare_memory: float,
    distribution: bool,
    warm: Floats | None,
    progress: Callable[[float, float, float], None] | None,
    errors: list[BaseException],
) -> Outcome: ...
def solve_rows(
    reduction: Reduction,
    packed: Packed,
    settings: Settings,
    spare_memory: float,
    inputs: list[tuple[int, Floats]],
    states: Ints,
    outputs: list[tuple[int, Floats]],
    lower: Floats,
    upper: Floats,
    status: Ints,
) -> None: ...
