"""Names of variables and states: checking them, and finding the one that a user means."""

from __future__ import annotations

import re
from collections.abc import Collection, Container, Iterable, Mapping, Sequence
from itertools import count, islice
from numbers import Integral
from typing import TypeAlias
from unicodedata import normalize

import numpy as np

from pdgfast.errors import InputError, TooLargeError

Names: TypeAlias = str | Iterable[str]
Variables: TypeAlias = Mapping[str, tuple[str, ...]]

MAX_STATES = 1 << 20  # each state is a Python string
_LISTED = 12  # names shown in a message
_INTEGER = re.compile(r"[+-]?\d+")
_WHOLE_NUMBER = re.compile(r"([+-]?\d+)\.0*")
_SCIENTIFIC = re.compile(r"([+-]?)((?!0\d)\d+(?:\.\d*)?e[+-]?\d{1,3})")


def listing(names: Collection[str]) -> str:
    """Quoted names for a message, cut short if there are many."""
    shown = ", ".join(repr(name) for name in islice(names, _LISTED)) or "none"
    return shown if len(names) <= _LISTED else f"{shown} and {len(names) - _LISTED} more"


def unknown(kind: str, name: object, known: Collection[str], where: str = "") -> InputError:
    """The error for a name that is not among the known ones."""
    prefix = f"{where}: " if where else ""
    return InputError(f"{prefix}unknown {kind} {name!r}; the {kind}s are {listing(known)}")


def first_repeat(names: Iterable[str]) -> str | None:
    seen: set[str] = set()
    for name in names:
        if name in seen:
            return name
        seen.add(name)
    return None


def checked_name(name: object, kind: str) -> str:
    if not isinstance(name, str) or not name:
        raise InputError(f"the name of {kind} must be non-empty text, not {name!r}")
    return str(name)


def checked_states(variable: str, states: object) -> tuple[str, ...]:
    """The states of a new variable, from a count or from labels."""
    if isinstance(states, np.ndarray):
        states = states.tolist()
    if isinstance(states, (list, tuple)):
        labels: Sequence[object] = states
    elif isinstance(states, Integral) and not isinstance(states, bool):
        labels = range(min(int(states), MAX_STATES + 1))
    elif isinstance(states, Iterable) and not isinstance(states, (str, bytes, set, frozenset)):
        labels = list(islice(states, MAX_STATES + 1))
    else:
        raise InputError(
            f"variable {variable!r}: give a number of states or a list of them, not {states!r}"
        )
    if len(labels) > MAX_STATES:
        raise TooLargeError(f"variable {variable!r} has more than the {MAX_STATES} states allowed")
    names = tuple(map(str, labels))
    if not names:
        raise InputError(f"variable {variable!r} needs at least one state")
    if len(set(names)) < len(names):
        raise InputError(f"variable {variable!r} repeats the state {first_repeat(names)!r}")
    return names


def chosen(
    names: Names | None, known: Collection[str], kind: str = "variable", where: str = ""
) -> tuple[str, ...]:
    """One name or several as a tuple, each known and none repeated."""
    if names is None:
        return ()
    result = tuple(names) if not isinstance(names, str) and hasattr(names, "__iter__") else (names,)
    for name in result:
        if not isinstance(name, str) or name not in known:
            raise unknown(kind, name, known, where)
    texts = tuple(map(str, result))
    if len(texts) > 1 and len(set(texts)) < len(texts):
        prefix = f"{where}: " if where else ""
        raise InputError(f"{prefix}the {kind} {first_repeat(texts)!r} is listed twice")
    return texts


def chosen_axes(names: Names | None, variables: Variables, where: str) -> tuple[str, ...]:
    """Variables whose order gives a table its meaning."""
    if isinstance(names, (set, frozenset)) and len(names) > 1:
        raise InputError(f"{where}: a set has no order; list the variables as the table's axes run")
    return chosen(names, variables, where=where)


def free_name(name: str, taken: Container[str], start: int = 2) -> tuple[str, int]:
    """`name`, or else the first of `name#2`, `name#3`, ... that is not taken, and its number."""
    if name not in taken:
        return name, start
    number = next(n for n in count(start) if f"{name}#{n}" not in taken)
    return f"{name}#{number}", number


def _loose(text: str) -> str:
    text = normalize("NFD", normalize("NFD", text.strip()).casefold())
    if number := _SCIENTIFIC.fullmatch(text):
        from decimal import Decimal

        whole_part, _, fraction = f"{Decimal(number[2]):f}".partition(".")
        return text if fraction.strip("0") else number[1] + whole_part
    whole = _WHOLE_NUMBER.fullmatch(text)
    return whole[1] if whole else text


class Matcher:
    """Finds a name exactly, or else by a unique loose match.

    That ignores case, outer spaces and how accents are encoded, and reads `1.0` and `1E+00` as `1`.
    """

    def __init__(self, names: Sequence[str]) -> None:
        self._names = names
        self._exact = {name: i for i, name in enumerate(names)}
        self._near: dict[str, int | None] = {}

    def find(self, text: str) -> int | None:
        if text in self._exact:
            return self._exact[text]
        if not self._near:
            near: dict[str, int | None] = {}
            for i, key in enumerate(map(_loose, self._names)):
                near[key] = None if key in near else i
            self._near = near
        return self._near.get(_loose(text))


def is_integer(text: str) -> bool:
    return _INTEGER.fullmatch(text) is not None


def state_position(variable: str, states: Sequence[str], state: object) -> int:
    """Where `state` stands among `states`.

    An integer is a position only if no state is itself a number, and a Boolean never is.
    """
    text = str(state)
    if text in states:
        return states.index(text)
    position = Matcher(states).find(text)
    if position is not None:
        return position
    counts = isinstance(state, Integral) and not isinstance(state, bool)
    if counts and 0 <= int(text) < len(states) and not any(map(is_integer, states)):
        return int(text)
    raise unknown("state", state, states, f"variable {variable!r}")


def state_positions(variables: Variables, assignment: object) -> dict[str, int]:
    """A dict from variable to state, with positions in place of states."""
    if not hasattr(assignment, "items"):
        raise InputError(f"expected a dict from variable to state, not {type(assignment).__name__}")
    pairs = dict(assignment.items())
    return {v: state_position(v, variables[v], pairs[v]) for v in chosen(pairs, variables)}


def state_order(variable: str, first: tuple[str, ...], other: tuple[str, ...]) -> list[int]:
    """Where each of the `first` states stands among the `other` ones."""
    if set(first) != set(other):
        raise InputError(
            f"variable {variable!r} has the states {listing(first)} in one model "
            f"and {listing(other)} in another"
        )
    positions = {state: i for i, state in enumerate(other)}
    return [positions[state] for state in first]
