from pdgfast.arrays import Ints
from pdgfast.query.network import Network

def anneal(
    network: Network, start: Ints, hot: float, cold: float, n_sweeps: int, key: int, seconds: float
) -> Ints: ...
