"""Which calibrations give a set of marginals most cheaply."""

from __future__ import annotations

from collections.abc import Sequence

from pdgfast.arrays import Ints
from pdgfast.query.parts import Part, Planner


def cover(planner: Planner, variables: Sequence[int], states: Ints) -> list[Part]:
    return [planner.part(planner.factors.relevant(variables, states), states)]
