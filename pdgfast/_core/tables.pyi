from typing import Any

from pdgfast.arrays import Floats, Ints

def rescale_rows(table: Floats, width: int, slack: float) -> int: ...
def flat_arrays(
    variables: dict[str, tuple[str, ...]], positions: dict[str, int], edges: tuple[Any, ...]
) -> tuple[tuple[Ints, Ints, Ints], Ints, Floats, Floats, Floats]: ...
