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
from pdgfast.model import Edge, union
from pdgfast.pdg import PDG, from_factors, from_pgmpy, from_pyagrum, load, read_evidence

__version__ = "0.1.0"

__all__ = [
    "PDG",
    "ConvergenceError",
    "Edge",
    "FileError",
    "FormatError",
    "InfeasibleError",
    "InputError",
    "MissingExtraError",
    "NonConvexError",
    "PDGError",
    "TooLargeError",
    "ZeroProbabilityError",
    "from_factors",
    "from_pgmpy",
    "from_pyagrum",
    "load",
    "read_evidence",
    "union",
]
