"""Scores of given distributions."""

from pdgfast.model import Model


class Scoring(Model):
    """The methods of a model that take joint distributions."""
