from pdgfast.arrays import Floats
from pdgfast.model.packed import Scopes

def cut_tables(arrays: Scopes, flat: Floats, chosen: list[int]) -> list[Floats]: ...
def copy_families(
    network_arrays: Scopes, families: Floats, arrays: Scopes, flat: Floats, chosen: list[int]
) -> None: ...
