"""Queries by name."""

from __future__ import annotations

from pdgfast.errors import InfeasibleError
from pdgfast.model import Variables
from pdgfast.query.network import Network


class Distribution:
    """A joint distribution over named variables. `network` is the reason, if there is none."""

    def __init__(self, variables: Variables, network: Network | str) -> None:
        self._variables = dict(variables)
        self._network = network

    @property
    def network(self) -> Network:
        if isinstance(self._network, str):
            raise InfeasibleError(self._network)
        return self._network

    def _explain_impossible(self, evidence: dict[str, int]) -> str:
        """What to add to the error for evidence (state positions) of probability 0."""
        return ""
