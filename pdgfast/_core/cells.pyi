from typing import Any

from numpy.typing import NDArray

from pdgfast.arrays import Ints

class Cells:
    n_rows: int
    n_columns: int
    ragged: int
    def __init__(self, rows: NDArray[Any], separator: int, n_columns: int) -> None: ...
    def columns(self, wanted: list[int]) -> list[tuple[Ints, Ints, NDArray[Any]]]: ...
