"""Probabilistic dependency graphs: measure, blame and resolve conflicting probability tables."""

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
from pdgfast.learn.gradient import Gradient
from pdgfast.model import Edge, union
from pdgfast.pdg import PDG, from_factors, from_pgmpy, from_pyagrum, load, read_evidence
from pdgfast.solution import Solution
from pdgfast.solve.batch import BatchResult
from pdgfast.solve.fuse import Fusion, fuse

__version__ = "0.1.0"

__all__ = [
    "PDG",
    "BatchResult",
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
    "from_factors",
    "from_pgmpy",
    "from_pyagrum",
    "fuse",
    "load",
    "read_evidence",
    "union",
]
