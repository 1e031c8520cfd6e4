"""Names of variables and states: checking them, and finding the one that a user means."""

from __future__ import annotations

from collections.abc import Collection, Container, Iterable, Mapping, Sequence
from functools import cached_property, lru_cache
from itertools import count, islice
from numbers import Integral
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from pdgfast.errors import InputError, TooLargeError
from pdgfast.model.frames import as_record, has_columns, is_null, label_text

if TYPE_CHECKING:
    from pdgfast.model.intervals import Intervals
    from pdgfast.model.spelling import Spellings

Names: TypeAlias = str | Iterable[str]
Variables: TypeAlias = Mapping[str, tuple[str, ...]]

MAX_STATES = 1 << 20  # each state is a Python string
_LISTED = 12  # names shown in a message
_NULL_TEXTS = frozenset(["None", "nan", "NaN", "NaT", "<NA>"])
_INTERVAL_STARTS = tuple("([]<>≤≥")
_KEPT_NAMES = 256  # in a matcher that is kept for later calls
_KEPT_MATCHERS = 1024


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
    if type(states) is int and 0 < states <= MAX_STATES:
        return tuple(map(str, range(states)))
    if type(states) is not list and has_columns(states):
        raise InputError(f"variable {variable!r}: give its states as one column, not a table")
    if isinstance(states, np.ndarray):
        states = list(states) if states.ndim == 1 else states.tolist()
    elif hasattr(states, "to_pylist"):  # Arrow
        states = states.to_pylist()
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
    if not _NULL_TEXTS.isdisjoint(names) and any(map(is_null, labels)):
        raise InputError(
            f"variable {variable!r}: {next(filter(is_null, labels))} is a missing value, and "
            "cannot be a state; drop it, as with column.dropna().unique(), or give it as text"
        )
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
    if type(names) is str and names in known:
        return (names,)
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


class Matcher:
    """Finds the name that a label means: the same text, or else the only one of that meaning.

    Case, spaces, hyphens and underscores do not count, nor how a number or a date is spelled.
    0 and 1 mean False and True.
    """

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names
        self._exact = {name: i for i, name in enumerate(names)}

    @cached_property
    def _spellings(self) -> Spellings:
        from pdgfast.model.spelling import Spellings

        return Spellings(self.names)

    def candidates(self, text: str) -> Sequence[int]:
        """The positions of the names that fit best."""
        return (self._exact[text],) if text in self._exact else self._spellings.candidates(text)

    @cached_property
    def intervals(self) -> Intervals | None:
        """The names that are intervals, if any is."""
        if not any(name.lstrip().startswith(_INTERVAL_STARTS) for name in self.names):
            return None
        from pdgfast.model.intervals import Intervals

        return Intervals(self.names) or None

    def holding(self, text: str) -> Sequence[int]:
        """`candidates` for a record's cell, where a number also fits the interval that holds it."""
        return self.candidates(text) or (self.intervals.holding(text) if self.intervals else ())

    def find(self, text: str) -> int | None:
        """The position of the name, unless none fits or several do."""
        found = self.candidates(text)
        return found[0] if len(found) == 1 else None

    def position(self, label: object, kind: str, where: str = "") -> int:
        position = self.find(label_text(label))
        if position is None:
            raise self.refusal(label, kind, where)
        return position

    def state(self, label: object, variable: str) -> int:
        """The position of the one state that holds a cell."""
        if len(found := self.holding(label_text(label))) != 1:
            raise self.refusal(label, "state", f"variable {variable!r}")
        return found[0]

    def refusal(self, label: object, kind: str, where: str = "") -> InputError:
        """The error for a label that `find` does not place."""
        from pdgfast.model.spelling import dates, folded, numbers

        text, prefix = label_text(label), f"{where}: " if where else ""
        if len(rivals := [self.names[i] for i in self.holding(text)]) > 1:
            return InputError(
                f"{prefix}{text!r} is ambiguous, as it fits the {kind}s {listing(rivals)}; "
                "spell it as one of them"
            )
        if len(dates(folded(text))) > 1:
            return InputError(
                f"{prefix}the date {text!r} is ambiguous, as the day or the month may be first; "
                f"write year-month-day. The {kind}s are {listing(self.names)}"
            )
        if "." in text and len(readings := numbers(folded(text))) > 1:
            grouped = f"{readings[1]:.0f}"
            if self.candidates(grouped):
                return InputError(
                    f"{prefix}{text!r} is ambiguous, as its point may be decimal; if it is the "
                    f"{kind} {grouped}, write it without the point"
                )
        return unknown(kind, text if isinstance(label, np.generic) else label, self.names, where)

    @cached_property
    def misplaces_integers(self) -> bool:
        """Whether some integer means one name as a label, and another or none as a position."""
        numerals = [name for i, name in enumerate(self.names) if name != str(i)]
        if not any(c.isdigit() for name in numerals for c in name):
            return False
        from pdgfast.model.spelling import whole_number

        values = (value for value in map(whole_number, numerals) if value is not None)
        return any(self.find(str(value)) != value for value in values)


_kept_matcher = lru_cache(_KEPT_MATCHERS)(Matcher)


def matcher_of(names: Iterable[str]) -> Matcher:
    """A matcher, which for a short list is the one that earlier calls used."""
    names = tuple(names)
    return _kept_matcher(names) if len(names) <= _KEPT_NAMES else Matcher(names)


def state_positions(
    variables: Variables, assignment: object, encoded: bool = False
) -> dict[str, int]:
    """One record as a dict from variable to the position of its state, without missing cells."""
    positions: dict[str, int] = {}
    by_name = None
    for key, state in as_record(assignment):
        if isinstance(key, str) and key in variables:
            name = str(key)
        else:
            by_name = by_name or matcher_of(variables)
            name = by_name.names[by_name.position(key, "variable")]
        states = tuple(map(str, range(len(variables[name])))) if encoded else variables[name]
        if type(state) is str and state in states:
            position = states.index(state)
        elif is_null(state) or (encoded and state == -1):
            continue
        else:
            position = matcher_of(states).state(state, name)
        if positions.setdefault(name, position) != position:
            raise InputError(
                f"variable {name!r} is given both {states[positions[name]]!r} and {state!r}"
            )
    return positions


def state_order(variable: str, first: tuple[str, ...], other: tuple[str, ...]) -> list[int]:
    """Where each of the `first` states stands among the `other` ones, matched as cells are."""
    order = [i for i in map(Matcher(other).find, first) if i is not None]
    if not len(first) == len(other) == len(set(order)):
        raise InputError(
            f"variable {variable!r} has the states {listing(first)} in one model "
            f"and {listing(other)} in another"
        )
    return order
