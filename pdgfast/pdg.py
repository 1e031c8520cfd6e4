"""The public model class."""

from __future__ import annotations

from pdgfast.score import Scoring
from pdgfast.solve import Solving


class PDG(Scoring, Solving):
    """A probabilistic dependency graph: probability tables that may conflict."""
