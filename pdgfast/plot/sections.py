"""The parts of the report and of the notebook views."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice

import numpy as np

from pdgfast.arrays import Floats
from pdgfast.display import counted, number, probability, signature
from pdgfast.errors import TooLargeError
from pdgfast.model import Edge, Model
from pdgfast.plot.dot import Drawing, colour, lay_out
from pdgfast.plot.findings import (
    NEGLIGIBLE,
    Findings,
    as_rows,
    column_label,
    compare,
    row_label,
)
from pdgfast.plot.markup import Content, Html, bar, table, tag

MAX_ROWS = 5  # of one edge
MINOR = 0.005  # a row with less of the worst row's blame is left out
MAX_COLUMNS = 6
MAX_STATES = 12  # of one marginal
MAX_EXCLUDED = 12  # variables whose excluded states are explained
MAX_WITNESSES = 4  # edges shown for each of them
AGREEMENT = 1e-6  # nats below which the tables agree, unless the lower bound proves otherwise


def note(*content: Content) -> Html:
    return tag("p.note", *content)


def more(n: int, noun: str) -> Content:
    return note(f"{counted(n, f'more {noun}')} not shown.") if n > 0 else ""


def names(items: Sequence[str], limit: int = 3) -> Iterator[Content]:
    """`a, b and c`, in bold."""
    parts: list[Content] = [tag("b", item) for item in items[:limit]]
    if len(items) > limit:
        parts.append(f"{len(items) - limit:,} more")
    for i, part in enumerate(parts):
        yield ("" if i == 0 else " and " if i == len(parts) - 1 else ", "), part


def _shares(nats: Mapping[str, float], limit: int) -> Iterator[Content]:
    """The largest, as `a (70%), b (30%)`."""
    whole = sum(nats.values())
    for i, name in enumerate(sorted(nats, key=nats.__getitem__, reverse=True)[:limit]):
        yield ", " * (i > 0), tag("b", name), f" ({nats[name] / whole:.0%})"


def excluded_states(found: Findings) -> list[str]:
    return [f"{v} = {state}" for v, states in found.excluded.items() for state in states]


def verdict(found: Findings) -> Html:
    """The answer in a sentence or two."""
    solution = found.solution
    if solution.status == "infeasible":
        return tag(
            "p.verdict.bad",
            "No distribution fits. Every world is ruled out by ",
            names(solution.conflict, MAX_STATES),
            ".",
        )
    blamed, excluded = found.culprits, excluded_states(found)
    proved = solution.gamma == 0 and solution.lower_bound > NEGLIGIBLE
    kind = "bad" if proved or solution.inc > AGREEMENT else "warn" if excluded else "good"
    nats = tag("b", f"{number(solution.inc)} nats")
    text: list[Content]
    if kind != "bad":
        text = ["The tables agree: one distribution matches them all."]
    elif proved:
        text = ["The tables disagree by ", nats, "."]
    else:
        text = ["The resolved distribution departs from the tables by ", nats, "."]
    if kind == "bad" and blamed:
        text += [" Most to blame: ", _shares(blamed, 3), "."]
    if excluded:
        text += [" To avoid conflict, the solution rules out ", names(excluded), "."]
    if solution.status == "stopped":
        kind, text = "warn", [tag("b", "The solve stopped short, so all this may change. "), text]
    if solution.status == "local":
        text.append(" This is a local minimum, and a better one may exist.")
    return tag(f"p.verdict.{kind}", text)


def figures(found: Findings) -> Html:
    solution = found.solution
    values = {
        "Inconsistency (nats)": number(solution.inconsistency, 6),
        "Proved lower bound": number(solution.lower_bound, 6),
        "Status": solution.status,
        "γ": number(solution.gamma) if solution.gamma else "0 (the limit)",
        "Variables": f"{len(found.model.variables):,}",
        "Edges": f"{len(found.model.edges):,}",
    }
    return tag("dl", (tag("div", tag("dt", key), tag("dd", text)) for key, text in values.items()))


def picture(
    subject: Model | Findings, seconds: float, links: Mapping[str, str] | None = None
) -> Html:
    drawing = Drawing(subject)
    if not drawing.variables:
        return Html()
    try:
        svg = Html(lay_out(drawing.source(links), seconds))
    except OSError as error:
        return note(f"The graph is left out: {error}.")
    caption = (
        "Rounded boxes are variables; each table is an arrow, from its sources to its targets."
    )
    if drawing.blame:
        caption += " The redder, the more blame."
    if not drawing.whole:
        which = "the most blamed and their neighbours" if drawing.heat else "in order"
        caption += f" Shown: {len(drawing.edges)} of {len(drawing.model.edges):,} edges, {which}."
    return tag("figure", tag("div.scroll", svg), tag("figcaption", caption))


def edge_list(model: Model, edges: Sequence[str]) -> Html:
    rows = (
        (edge.name, signature(edge.target, edge.given), number(edge.alpha), number(edge.beta))
        for edge in map(model.edges.__getitem__, edges)
    )
    return table(["Edge", "Table", "α", "β"], rows, "edges")


def ranking(
    found: Findings,
    edges: Sequence[str],
    links: Mapping[str, str],
    falls: Mapping[str, float] | None = None,
) -> Html:
    shares, total = found.heat, sum(found.culprits.values())

    def row(name: str) -> list[Content]:
        edge, share = found.model.edges[name], shares.get(name, 0.0)
        nats = found.blame[name] if share else 0.0
        return [
            tag("a", name, href=links[name]) if name in links else name,
            signature(edge.target, edge.given),
            number(edge.beta),
            number(nats),
            f"{nats / total if share else 0:.1%}",
            bar(share, "blame", colour(share)),
            *([] if falls is None else [number(falls[name])]),
        ]

    heads = ["Edge", "Table", "β", "Blame (nats)", "Share", ""]
    return table(heads + ["Fall without it"] * (falls is not None), map(row, edges), "edges")


def by_source(found: Findings) -> Content:
    """The blame of each model in a union, whose edges are named `source/name`."""
    blamed, totals = found.culprits, dict[str, float]()
    for name in found.model.edges:
        source, slash, _ = name.partition("/")
        if not slash:
            return ""
        totals[source] = totals.get(source, 0) + blamed.get(name, 0)
    if not blamed or not 1 < len(totals) <= MAX_STATES:
        return ""
    return tag("p", "Blame by source: ", _shares(totals, MAX_STATES), ".")


def _cell(**values: float) -> Content:
    return [tag(f"span.value.{kind}", bar(p, kind), probability(p)) for kind, p in values.items()]


def edge_card(found: Findings, edge: Edge, anchor: str) -> Html:
    """An edge's most blamed rows, as stated and as resolved."""
    variables, nats = found.model.variables, number(found.blame[edge.name])
    about = tag("small", f"{signature(edge.target, edge.given)}, {nats} nats")
    title = tag("h3", edge.name, " ", about)
    try:
        both = compare(found.solution, edge)
    except TooLargeError as error:
        return tag("article", title, note(f"Left out: {error}."), id=anchor)
    worst = both.worst_rows(MAX_ROWS)
    rows = [row for row in worst if both.nats[row] >= MINOR * both.nats[worst[0]]]
    columns = both.worst_columns(rows, MAX_COLUMNS)
    heads = ["When", "How often", "Nats", *(column_label(variables, edge, c) for c in columns)]
    cells = (
        [
            row_label(variables, edge, r) or "always",
            probability(both.mass[r]),
            number(both.nats[r], 3),
            *(_cell(stated=both.stated[r, c], resolved=both.resolved[r, c]) for c in columns),
        ]
        for r in rows
    )
    n_rows, n_columns = both.stated.shape
    cut = [f"the worst {len(rows)} of {n_rows:,} rows"] * (len(rows) < n_rows)
    cut += [f"the {len(columns)} of {n_columns:,} states that move most"] * (
        len(columns) < n_columns
    )
    foot = note(f"Shown: {', and '.join(cut)}.") if cut else ""
    return tag("article", title, table(heads, cells, "rows"), foot, id=anchor)


def _stated_rows(model: Model, edge: Edge, variable: str, state: str) -> Content:
    """What an edge states where one of its sources has a given state."""
    stated, variables = as_rows(edge, edge.table), model.variables
    numbers = np.arange(len(stated)).reshape(edge.table.shape[: len(edge.given)])
    rows = numbers.take([variables[variable].index(state)], edge.given.index(variable)).ravel()
    columns = range(min(stated.shape[1], MAX_COLUMNS))
    heads = [f"{edge.name}: {signature(edge.target, edge.given)}"]
    heads += [column_label(variables, edge, c) for c in columns]
    cells = (
        [row_label(variables, edge, r), *(_cell(stated=stated[r, c]) for c in columns)]
        for r in rows[:MAX_ROWS].tolist()
    )
    return table(heads, cells, "stated"), more(len(rows) - MAX_ROWS, "row")


def exclusions(found: Findings) -> Iterator[Content]:
    """Each excluded state, with the rows that are no longer put to the test."""
    model = found.model
    for variable, states in islice(found.excluded.items(), MAX_EXCLUDED):
        edges = [edge for edge in model.edges.values() if variable in edge.given]
        targets = [frozenset(edge.target) for edge in edges]
        edges.sort(key=lambda edge: -targets.count(frozenset(edge.target)))  # rivals first
        title = tag("h3", variable, " is never ", names(states, MAX_STATES))
        rows = (_stated_rows(model, e, variable, states[0]) for e in edges[:MAX_WITNESSES])
        yield tag("article", title, rows, more(len(edges) - MAX_WITNESSES, "edge"))
    yield more(len(found.excluded) - MAX_EXCLUDED, "variable")


def marginal_cards(found: Findings, variables: Sequence[str]) -> Html:
    try:
        vectors = found.solution.marginals(variables)
    except TooLargeError as error:
        return note(f"The marginals are left out: {error}.")
    return tag("div.grid", (_marginal(found, name, p) for name, p in vectors.items()))


def _marginal(found: Findings, name: str, vector: Floats) -> Html:
    states, excluded = found.model.variables[name], found.excluded.get(name, ())
    shown = sorted(np.argsort(-vector, kind="stable")[:MAX_STATES].tolist())
    lines = (
        (
            tag("s" if states[i] in excluded else "span", states[i], title=states[i]),
            bar(vector[i]),
            tag("span", probability(vector[i])),
        )
        for i in shown
    )
    rest = math.fsum(np.delete(vector, shown))
    others = f"{counted(len(states) - len(shown), 'more state')}: {probability(rest)}"
    foot = note(others) if len(shown) < len(states) else ""
    return tag("div.marginal", tag("h4", name), tag("div.states", lines), foot)
