from pdgfast._core.tree import EliminationTree
from pdgfast.arrays import Floats, Ints

def calibrate(
    tree: EliminationTree, log_tables: Floats, n_threads: int
) -> tuple[float, Floats]: ...
def leading_marginals(tree: EliminationTree, masses: Floats) -> list[Floats]: ...
def eliminate(
    tree: EliminationTree, log_tables: Floats, n_late: int, maximise: bool, n_threads: int
) -> tuple[float, Ints, Ints, Floats]: ...
