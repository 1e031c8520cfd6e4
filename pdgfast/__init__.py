"""Probabilistic dependency graphs: measure, blame and resolve conflicting probability tables."""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING

from pdgfast.errors import (
    ConvergenceError,
    FileError,
    FormatError,
    InfeasibleError,
    InputError,
    MissingExtraError,
    NonConvexError,
    PDGError,
    TooLargeError,
    ZeroProbabilityError,
)
from pdgfast.model import Edge, union
from pdgfast.pdg import PDG, from_data, from_factors, from_pgmpy, from_pyagrum, load, read_evidence

__version__ = "0.1.0"

__all__ = [
    "PDG",
    "BatchResult",
    "Bounds",
    "ConvergenceError",
    "Edge",
    "FileError",
    "FormatError",
    "Fusion",
    "Gradient",
    "InfeasibleError",
    "InputError",
    "MissingExtraError",
    "NonConvexError",
    "PDGError",
    "Solution",
    "TooLargeError",
    "ZeroProbabilityError",
    "from_data",
    "from_factors",
    "from_pgmpy",
    "from_pyagrum",
    "fuse",
    "load",
    "merge",
    "read_evidence",
    "union",
]

if _TYPE_CHECKING:
    from pdgfast import cluster as cluster
    from pdgfast import interop as interop
    from pdgfast import plot as plot
    from pdgfast import sklearn as sklearn
    from pdgfast import stream as stream
    from pdgfast import torch as torch
    from pdgfast.learn.gradient import Gradient
    from pdgfast.merging import merge
    from pdgfast.solution import Solution
    from pdgfast.solve.batch import BatchResult
    from pdgfast.solve.bounds import Bounds
    from pdgfast.solve.fuse import Fusion, fuse
else:
    _SUBPACKAGES = "cluster", "interop", "plot", "sklearn", "stream", "torch"
    _HOMES = {
        "BatchResult": "solve.batch",
        "Bounds": "solve.bounds",
        "Fusion": "solve.fuse",
        "Gradient": "learn.gradient",
        "Solution": "solution",
        "fuse": "solve.fuse",
        "merge": "merging",
    }

    def __getattr__(name: str) -> object:
        """What `PDG.inconsistency` does not need is imported when first named."""
        if name in _SUBPACKAGES:
            return _import_module(f"{__name__}.{name}")
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        globals()[name] = getattr(_import_module(f"{__name__}.{_HOMES[name]}"), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return sorted({*globals(), *_HOMES})
