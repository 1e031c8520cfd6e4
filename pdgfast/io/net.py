"""Hugin's NET format. `data` runs first parent slowest and child fastest."""

from __future__ import annotations

from array import array
from collections.abc import Iterator

from pdgfast.arrays import Floats
from pdgfast.errors import InputError
from pdgfast.io.network import NAME_KEY, Network, identifiers
from pdgfast.io.source import Source
from pdgfast.io.tokens import Tokens, quoted, row_texts
from pdgfast.model import Model
from pdgfast.model.network import families

_REFUSED = ("decision", "utility", "continuous", "function", "instance", "temporal")
_KEYWORDS = ("net", "class", "node", "discrete", "potential", "data", "states", *_REFUSED)


def read(source: Source) -> Model:
    return _Reader(source).read()


class _Reader(Tokens):
    def __init__(self, source: Source) -> None:
        super().__init__(source, marks="{}()|;=", spaces=",", comment="%")
        self.network = Network(source)
        self.true_names: dict[str, str] = {}
        self.tables: list[tuple[str, list[str], array[float], int]] = []

    def read(self) -> Model:
        wrapped = self.accept("class")
        if wrapped:
            self.name()
            self.expect("{")
        while (keyword := self.take()) != ("}" if wrapped else ""):
            self.declaration(keyword, self.scanner.start, wrapped)
            self.context = ""
        self.expect("", "the end of the file (only one class is read)")
        for child, parents, values, place in self.tables:
            child, *parents = (self.true_names.get(name, name) for name in (child, *parents))
            self.network.add_table(child, parents, values, place)
        return self.network.finished()

    def declaration(self, keyword: str, place: int, wrapped: bool) -> None:
        if keyword == "discrete":
            keyword = self.take()
        if keyword in _REFUSED:
            self.accept("node")
            raise self.network.unsupported(self.name(), keyword, place)
        if keyword == "net":
            for _ in self.attributes():
                self.skip_value()
        elif keyword == "node":
            self.node(place)
        elif keyword == "potential":
            self.potential(place)
        elif wrapped and keyword and self.accept("="):
            self.skip_value()
        else:
            raise self.unexpected(keyword, "'net', 'node' or 'potential'")

    def attributes(self) -> Iterator[str]:
        """The key of each `key = value;` in a block. The caller reads the value."""
        self.expect("{")
        while not self.accept("}"):
            key = self.name("an attribute or '}'")
            if not key.isprintable():
                raise self.unexpected(key, "an attribute or '}'")
            self.expect("=")
            yield key

    def skip_value(self) -> None:
        while (token := self.take()) != ";":
            if token in ("", "{", "}"):
                raise self.unexpected(token, "';'")

    def node(self, place: int) -> None:
        name = identifier = self.name()
        self.context = f"node {name!r}"
        if identifier in self.true_names:
            raise self.error("it is declared twice")
        states: list[str] = []
        for key in self.attributes():
            if key == "states":
                self.expect("(")
                states = self.names()
                self.expect(")")
                self.expect(";")
            elif key == NAME_KEY:
                name = self.name()
                self.expect(";")
            else:
                self.skip_value()
        if not any(states):  # Hugin leaves the labels of numbered states empty
            states = list(map(str, range(len(states))))
        self.true_names[identifier] = name
        self.network.add_variable(name, states, place)

    def potential(self, place: int) -> None:
        self.expect("(")
        child = self.name()
        self.context = f"the potential of {child!r}"
        parents = self.names() if self.accept("|") else []
        self.expect(")")
        values = array("d")
        for key in self.attributes():
            if key == "data":
                self.scanner.numbers(values, b"()")
                self.expect(";", "a number or ';'")
            else:
                self.skip_value()
        if not values:
            raise self.error("it has no 'data' (expressions are not evaluated)")
        self.tables.append((child, parents, values, place))


def write(model: Model) -> Iterator[str]:
    tables = families(model)
    ids = identifiers(model.variables, _KEYWORDS)
    yield "net\n{\n}"
    for name, states in model.variables.items():
        if not any(states):
            raise InputError(f"the empty state of {name!r} would be read as a number")
        yield f"node {ids[name]}\n{{\n  states = ({' '.join(map(quoted, states))});"
        if ids[name] != name:
            yield f"  label = {quoted(name)};\n  {NAME_KEY} = {quoted(name)};"
        yield "}"
    for child, edge in tables.items():
        parents = " | " + " ".join(ids[name] for name in edge.given) if edge.given else ""
        yield f"potential ({ids[child]}{parents})\n{{\n  data = {_nested(edge.table)};\n}}"


def _nested(table: Floats) -> str:
    parts = [f"({row})" for row in row_texts(table)]
    for k in reversed(table.shape[:-1]):
        parts = ["(" + "\n    ".join(parts[i : i + k]) + ")" for i in range(0, len(parts), k)]
    return parts[0]
