"""Tables whose entries are labelled with states."""

from __future__ import annotations

from collections.abc import Mapping

from pdgfast.errors import InputError
from pdgfast.model.names import Variables, listing, state_position


def unlabelled(
    table: object, variables: Variables, given: tuple[str, ...], target: tuple[str, ...], where: str
) -> object:
    """Nested dicts as nested lists in the order of the states. Anything else as it is."""
    scope = given + target
    if not isinstance(table, Mapping) or not scope:
        return table
    states = variables[scope[0]]
    rows = {state_position(scope[0], states, state): row for state, row in table.items()}
    if len(rows) != len(states) or len(rows) != len(table):
        raise InputError(f"{where}: give each state of {scope[0]!r} once: {listing(states)}")
    return [unlabelled(rows[i], variables, (), scope[1:], where) for i in range(len(states))]
