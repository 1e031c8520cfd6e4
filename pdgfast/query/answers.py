"""Queries by name, on any distribution. `Solution` documents them."""

from __future__ import annotations

import math
from collections.abc import Iterable
from numbers import Integral
from typing import Any

import numpy as np

from pdgfast.arrays import Bools, Floats, Ints
from pdgfast.errors import InputError, require
from pdgfast.model import Names, Variables
from pdgfast.model.edge import checked_shape
from pdgfast.model.names import chosen
from pdgfast.model.records import Positions
from pdgfast.plan.budget import check_answer
from pdgfast.query.distribution import Distribution, Evidence
from pdgfast.query.posterior import Impossible
from pdgfast.query.soft import SoftEvidence
from pdgfast.resources import thread_count

TABLE_BYTES = 24  # per entry of an answer, with the temporaries that lead to it


def chosen_or_all(names: Names | None, variables: Variables) -> tuple[str, ...]:
    return tuple(variables) if names is None else chosen(names, variables)


def marginal(d: Distribution, variables: Names, evidence: Evidence, threads: int | None) -> Floats:
    names = chosen(variables, d.variables)
    if len(names) == 1:
        position = d.planner.positions[names[0]]
        try:  # `ask` would add a tenth to the time of a marginal that is already known
            return d.given(evidence).marginal(position, thread_count(threads))
        except Impossible:
            raise d.impossible(evidence) from None
    table = _log_table(d, names, evidence, threads)
    return np.exp(table, out=table)


def marginals(
    d: Distribution, variables: Names | None, evidence: Evidence = None, threads: int | None = None
) -> dict[str, Floats]:
    names = chosen_or_all(variables, d.variables)
    positions = _positions(d, names)
    found = d.ask(evidence, lambda p: p.marginals(positions, thread_count(threads)))
    return {name: found[v] for name, v in zip(names, positions, strict=True)}


def conditional(
    d: Distribution, target: Names, given: Names | None, evidence: Evidence, threads: int | None
) -> Floats:
    sources = chosen(given, d.variables)
    names = chosen(sources + chosen(target, d.variables), d.variables)
    table = _log_table(d, names, evidence, threads)
    rows = table.reshape(math.prod(table.shape[: len(sources)]), -1)
    with np.errstate(invalid="ignore", under="ignore"):
        rows -= rows.max(axis=1, keepdims=True)
        np.exp(rows, out=rows)
        rows /= rows.sum(axis=1, keepdims=True)
    return rows.reshape(table.shape)


def likeliest(
    d: Distribution, variables: Names | None, evidence: Evidence, threads: int | None
) -> dict[str, str]:
    names = chosen_or_all(variables, d.variables)
    positions = _positions(d, names)
    world = d.ask(evidence, lambda p: p.best(positions, thread_count(threads)))[positions].tolist()
    return {name: d.variables[name][i] for name, i in zip(names, world, strict=True)}


def sample(d: Distribution, n: int, seed: Any, evidence: Evidence, threads: int | None) -> Ints:
    if not isinstance(n, Integral) or isinstance(n, bool) or n < 0:
        raise InputError(f"the number of samples must be an integer of at least 0, not {n!r}")
    check_answer(f"{n:,} samples", 4 * int(n) * max(len(d.variables), 1), d.max_memory)
    try:
        key = int(np.random.default_rng(seed).integers(1 << 64, dtype=np.uint64))
    except (TypeError, ValueError):
        raise InputError(
            f"seed must be an integer of at least 0 or a NumPy Generator, not {seed!r}"
        ) from None
    drawn = d.ask(evidence, lambda p: p.sample(int(n), thread_count(threads), key))
    return np.ascontiguousarray(drawn[:, : len(d.variables)])  # soft evidence adds columns


def log_evidence(d: Distribution, evidence: Evidence, threads: int | None) -> float:
    log_scale = evidence.log_scale if isinstance(evidence, SoftEvidence) else 0.0
    return d.given(evidence).log_evidence(thread_count(threads)) + log_scale


def entropy(
    d: Distribution, of: Names | None, given: Names | None, evidence: Evidence, threads: int | None
) -> float:
    names, sources = chosen_or_all(of, d.variables), chosen(given, d.variables)
    joint, known = _entropies(d, [names + sources, sources], evidence, threads)
    return max(0.0, joint - known)  # only rounding could make it negative


def mutual_information(
    d: Distribution,
    first: Names,
    second: Names,
    given: Names | None,
    evidence: Evidence,
    threads: int | None,
) -> float:
    a, b, c = (chosen(names, d.variables) for names in (first, second, given))
    h = _entropies(d, [a + c, b + c, a + b + c, c], evidence, threads)
    return max(0.0, sum(h[:2]) - sum(h[2:]))


def to_pandas(
    d: Distribution, target: Names | None, given: Names | None, evidence: Evidence
) -> Any:
    from pdgfast import interop

    pandas = require("pandas", "tables")
    if target is not None or given is not None:
        targets, sources = chosen(target, d.variables), chosen(given, d.variables)
        table = conditional(d, targets, sources, evidence, None)
        return interop.to_pandas(table, d.variables, targets, sources)
    labels = [(name, state) for name, states in d.variables.items() for state in states]
    values = [p for vector in marginals(d, None, evidence).values() for p in vector.tolist()]
    index = pandas.MultiIndex.from_tuples(labels, names=["variable", "state"])
    return pandas.Series(values, index, name="probability")


def excluded(d: Distribution) -> dict[str, tuple[str, ...]]:
    if d.allowed is None:
        return {}
    found, masses = {}, marginals(d, None)
    lacking = [name for name, mass in masses.items() if not mass.all()]
    for name, allowed in marginals(d.allowed, lacking).items():
        if (gone := np.flatnonzero((masses[name] == 0) & (allowed > 0))).size:
            found[name] = tuple(d.variables[name][i] for i in gone)
    return found


def excludes(d: Distribution, records: Positions, threads: int | None) -> Bools:
    if d.allowed is None:
        return np.zeros(len(records), np.bool_)
    here, allowed = (x.scorer.log_prob(records, {}, threads) > -math.inf for x in (d, d.allowed))
    return allowed & ~here


def _positions(d: Distribution, names: Iterable[str]) -> list[int]:
    positions = d.planner.positions
    return [positions[name] for name in names]


def _log_table(
    d: Distribution, names: tuple[str, ...], evidence: Evidence, threads: int | None
) -> Floats:
    entries = math.prod(checked_shape(d.variables, names, "the answer"))
    check_answer(f"an answer of {entries:,} entries", TABLE_BYTES * entries, d.max_memory)
    return d.ask(evidence, lambda p: p.log_table(_positions(d, names), thread_count(threads)))


def _entropies(
    d: Distribution, groups: list[tuple[str, ...]], evidence: Evidence, threads: int | None
) -> list[float]:
    sets = [_positions(d, dict.fromkeys(names)) for names in groups]
    return d.ask(evidence, lambda p: [p.entropy(each, thread_count(threads)) for each in sets])
