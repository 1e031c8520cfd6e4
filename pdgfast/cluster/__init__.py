"""Record scoring, batches and sweeps on a Dask cluster. Needs the `cluster` extra."""

from pdgfast.cluster.clients import connect, local
from pdgfast.cluster.scoring import score
from pdgfast.cluster.solving import solve_batch, sweep
from pdgfast.cluster.tasks import ClusterError

__all__ = ["ClusterError", "connect", "local", "score", "solve_batch", "sweep"]
