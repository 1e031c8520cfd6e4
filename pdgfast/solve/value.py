"""The inconsistency alone, which needs nothing of solutions and their queries."""

from __future__ import annotations

from pdgfast.model import Model
from pdgfast.plan.prepared import Prepared
from pdgfast.plan.settings import Settings
from pdgfast.solve.progress import watched


def find_value(model: Model, settings: Settings, progress: bool = False) -> float:
    if settings.gamma == 0 and settings.local:  # the value at 0 is convex whatever α is
        settings = settings._replace(local=False)
    outcome = watched(Prepared(model, settings.gamma > 0), settings, False, None, progress)
    if outcome.status == "stopped" and not settings.limited:
        from pdgfast.solve.driver import fell_short

        raise fell_short(model, settings, outcome)
    return outcome.upper
