from collections.abc import Callable, Sequence
from typing import Any

from numpy.typing import NDArray

from pdgfast._core.products import Products
from pdgfast._core.tree import EliminationTree
from pdgfast.arrays import Floats, Ints

class ScaledFactors:
    def __init__(
        self, scopes: tuple[Ints, Ints, Ints], log_tables: Floats, network: bool
    ) -> None: ...
    @property
    def densities(self) -> Floats: ...

class RecordBatch:
    soft: tuple[int, ...]
    def __init__(
        self,
        factors: ScaledFactors,
        records: NDArray[Any],
        soft: dict[int, Floats],
        proba: dict[int, Floats],
        log_z: Floats | None = None,
        counts: Floats | None = None,
        weights: Floats | None = None,
    ) -> None: ...
    def survey(
        self, rows: NDArray[Any] | None, targets: Sequence[int], look_up: bool, n_threads: int
    ) -> tuple[NDArray[Any], Ints] | None: ...
    def each_alone(
        self,
        rows: NDArray[Any] | None,
        targets: Sequence[int],
        room: int,
        threads_for: Callable[[float], int],
    ) -> NDArray[Any]: ...
    def sweep(
        self,
        products: Products,
        roles: Ints,
        rows: NDArray[Any] | None,
        targets: Sequence[int],
        narrow: bool,
        room: float,
        threads_for: Callable[[float], int],
        misfits: NDArray[Any] | None = None,
    ) -> None: ...

class LabelLists:
    def __init__(self, cards: Ints, records: NDArray[Any]) -> None: ...
    @staticmethod
    def lanes(n_classes: int) -> int: ...
    def expect(self, logs: Floats, weights: Floats, n_threads: int) -> tuple[Floats, Floats]: ...

def sliced_size(tree: EliminationTree, roles: Ints) -> tuple[float, list[int]]: ...
