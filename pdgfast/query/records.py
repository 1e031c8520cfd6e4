"""Records against a distribution."""

from __future__ import annotations

from pdgfast.query.distribution import Distribution


class RecordScoring(Distribution):
    """A distribution that scores batches of records."""
