"""Finding a model's inconsistency and its distribution."""

from pdgfast.model import Model


class Solving(Model):
    """The methods of a model that solve it."""
