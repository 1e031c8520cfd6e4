"""GeNIe's XDSL. A table runs first parent slowest and child fastest."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from pdgfast.arrays import Floats
from pdgfast.errors import InputError
from pdgfast.io.markup import DECLARATION, Element, escaped, parse
from pdgfast.io.network import NAME_KEY, Network, identifiers
from pdgfast.io.source import Source
from pdgfast.io.tokens import row_texts
from pdgfast.model import Model
from pdgfast.model.names import unknown
from pdgfast.model.network import families, parents_first


def read(source: Source) -> Model:
    root = parse(source, "smile")
    nodes = root.one("nodes", source).children
    network = Network(source)
    names: dict[str, str] = {}
    for node in nodes:
        identifier = node.attributes.get("id", "")
        if node.tag not in ("cpt", "deterministic"):
            raise network.unsupported(identifier, node.tag, node.place)
        if "dynamic" in node.attributes:
            raise network.unsupported(identifier, "temporal", node.place)
        if identifier in names:
            raise source.error(f"the id {identifier!r} is used twice", node.place)
        stated = (p.raw for p in node.all("property") if p.attributes.get("id") == NAME_KEY)
        names[identifier] = next(stated, identifier)
        states = [state.attributes.get("id", "") for state in node.all("state")]
        network.add_variable(names[identifier], states, node.place)
    for node, child in zip(nodes, names.values(), strict=True):
        listed = [word for item in node.all("parents") for word in item.text.split()]
        parents = [names.get(identifier, identifier) for identifier in listed]
        if node.tag == "cpt":
            values = np.asarray(node.one("probabilities", source, child).numbers(source, child))
        else:
            values = _point_masses(node, child, parents, network)
        network.add_table(child, parents, values, node.place)
    model = network.finished()
    if order := _written_order(root, names):
        variables = {name: model.variables[name] for name in order}
        return Model.assemble(variables, (model.edges[name] for name in order), model.gamma)
    return model


def _written_order(root: Element, names: dict[str, str]) -> list[str]:
    """The order of the variables in a model that we saved, as nodes must follow their parents."""
    for extensions in root.all("extensions"):
        for genie in extensions.all("genie"):
            ids = [node.attributes.get("id", "") for node in genie.all("node")]
            if genie.attributes.get("app") == "pdgfast" and sorted(ids) == sorted(names):
                return [names[identifier] for identifier in ids]
    return []


def _point_masses(node: Element, child: str, parents: list[str], network: Network) -> Floats:
    """The table of a deterministic node, which lists one state for each row."""
    source, where = network.source, f"the table of {child!r}"
    *sizes, k = network.shape(child, parents, node.place)
    results = node.one("resultingstates", source, child).text.split()
    positions = {state: i for i, state in enumerate(network.model.variables[child])}
    with source.at(node.place):
        if len(results) != math.prod(sizes):
            raise InputError(f"{where} lists {len(results)} states, but needs {math.prod(sizes)}")
        for state in results:
            if state not in positions:
                raise unknown("state", state, positions, where)
    source.imply(8 * k * len(results), where, node.place)
    table = np.zeros((len(results), k))
    table[np.arange(len(results)), [positions[state] for state in results]] = 1
    return table


def write(model: Model) -> Iterator[str]:
    tables = families(model)
    ids = identifiers(model.variables)
    yield f'{DECLARATION}\n<smile version="1.0" id="unknown">\n<nodes>'
    for name in parents_first({child: edge.given for child, edge in tables.items()}):
        edge = tables[name]
        yield f'  <cpt id="{ids[name]}">'
        yield from (f'    <state id="{escaped(state)}" />' for state in model.variables[name])
        if edge.given:
            yield f"    <parents>{' '.join(ids[parent] for parent in edge.given)}</parents>"
        yield f"    <probabilities>{' '.join(row_texts(edge.table))}</probabilities>"
        if ids[name] != name:
            yield f'    <property id="{NAME_KEY}">{escaped(name)}</property>'
        yield "  </cpt>"
    yield '</nodes>\n<extensions>\n  <genie version="1.0" app="pdgfast" name="unknown">'
    for name in model.variables:
        yield f'    <node id="{ids[name]}"><name>{escaped(name)}</name></node>'
    yield "  </genie>\n</extensions>\n</smile>"
