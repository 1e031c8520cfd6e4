"""The model data that all layers exchange."""

from pdgfast.model.edge import Edge
from pdgfast.model.model import Model, union
from pdgfast.model.names import Names, Variables

__all__ = ["Edge", "Model", "Names", "Variables", "union"]
