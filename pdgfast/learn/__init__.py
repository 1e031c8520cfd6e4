"""Inconsistency as a loss: its gradient, each edge's part in it, and tables that lower it."""

from __future__ import annotations

from pdgfast.learn.removal import leave_one_out
from pdgfast.solve import Solving
from pdgfast.solve.settings import checked_settings


class Learning(Solving):
    """The methods of a model that diagnose, repair and learn its tables."""

    def leave_one_out(
        self,
        gamma: float | None = None,
        tol: float = 1e-6,
        *,
        n_threads: int | None = None,
        progress: bool = False,
    ) -> dict[str, float]:
        """How far the inconsistency falls without each edge, largest first.

        A fall too small for `tol` to prove is 0. In an infeasible model it is inf for an edge
        without which the model is feasible, and 0 for the others.
        """
        settings = checked_settings(self.resolve_gamma(gamma), tol, n_threads=n_threads)
        return leave_one_out(self, settings, progress)
