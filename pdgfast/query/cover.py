"""Which calibrations give a set of marginals most cheaply.

The ancestors of a few variables are often far narrower than the whole network, so several small
calibrations can beat one large one, or fit where it does not.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from pdgfast.arrays import Ints
from pdgfast.query.parts import PASS_BYTES, Part, Planner

SLACK = 3  # a part is halved only if it costs this many times the least that any part can
SEARCH_FROM = 8  # a better order pays once the passes cost this many times the planning


def cover(planner: Planner, variables: Sequence[int], states: Ints) -> list[Part]:
    """One or more parts that between them hold every one of the unobserved `variables`."""

    def sketch(group: Sequence[int]) -> Part:
        return planner.part(planner.factors.relevant(group, states), states, effort=0)

    def polished(part: Part) -> Part:
        quick = part.tree.entries < SEARCH_FROM * part.planning and planner.fits(part, PASS_BYTES)
        return part if quick else planner.part(part.choice, states)

    whole = sketch(variables)
    fits = planner.fits(whole, PASS_BYTES)
    if len(variables) < 2 or (fits and whole.tree.entries < SEARCH_FROM * whole.planning):
        return [polished(whole)]
    shared = planner.part(planner.factors.ancestral((), states), states, effort=0)
    if fits and whole.cost < SLACK**2 * shared.cost:
        return [polished(whole)]

    budget = whole.cost / SLACK if fits else math.inf
    parts: list[Part] = []
    covered: set[int] = set()
    children = planner.children.tolist()
    wanted = set(variables)
    groups = [[v for v in children if v in wanted]]  # children are taken before their ancestors
    while groups:
        group = [v for v in groups.pop() if v not in covered]
        if not group:
            continue
        part = sketch(group)
        budget -= part.planning
        cheap = part.tree.entries < SLACK * (shared.tree.entries + part.planning)
        if len(group) > 1 and not (cheap and planner.fits(part, PASS_BYTES)):
            groups += group[: len(group) // 2], group[len(group) // 2 :]
            continue
        budget -= part.tree.entries
        if budget < 0:
            return [polished(whole)]
        parts.append(polished(part))
        if not planner.fits(parts[-1], PASS_BYTES):
            return [min(parts[-1], polished(whole), key=lambda part: part.cost)]
        covered.update(part.variables.tolist())
    return parts
