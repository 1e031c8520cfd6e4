from pdgfast.arrays import Floats

def pool_tables(
    tables: list[Floats],
    betas: list[Floats],
    gamma: float,
    slack: float,
    proba: Floats,
    value: Floats,
    blame: Floats,
    n_threads: int,
) -> bool: ...
