"""Fusing several predictions of one variable."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from pdgfast.arrays import Floats
from pdgfast.errors import InputError
from pdgfast.model import Model
from pdgfast.solve.rows import checked_rows
from pdgfast.solve.settings import checked_settings
from pdgfast.solve.sweep import Wanted, sweep


@dataclass(frozen=True, eq=False)
class Fusion:
    """Per item. Where no class is possible, the inconsistency is inf and the rest NaN."""

    proba: Floats  # (B, k)
    inconsistency: Floats  # (B,)
    blame: Floats  # (B, number of sources)


def fuse(
    predictions: Iterable[object],
    beta: Iterable[object] | None = None,
    gamma: float = 0.0,
    *,
    n_threads: int | None = None,
) -> Fusion:
    """Solve, for each item, the model with one edge per source on one variable.

    Each prediction has the shape (B, k), or (k,) for all items. A source's `beta` is one number
    or one per item. At gamma 0 the result is the beta-weighted geometric mean.
    """
    if not isinstance(predictions, Iterable) or not (sources := list(map(_array, predictions))):
        raise InputError("give a list of one or more arrays of predictions")
    weights = [1.0] * len(sources) if beta is None else beta
    if not isinstance(weights, Iterable) or len(weights := list(weights)) != len(sources):
        raise InputError(f"beta must be a list with one weight for each of {len(sources)} sources")
    width = sources[0].shape[-1]
    model = Model({"class": width})
    names = [f"source {j}" for j in range(len(sources))]
    for name in names:
        model.add_edge("class", np.full(width, 1 / width), name=name)
    tables, betas = (dict(zip(names, values, strict=True)) for values in (sources, weights))
    rows = checked_rows(model, tables, betas, None, None, False)
    settings = checked_settings(model.resolve_gamma(gamma), n_threads=n_threads)
    found = sweep(rows, settings, Wanted(True, ["class"]))
    items = slice(None) if rows.size != 1 or any(s.ndim == 2 for s in sources) else 0
    return Fusion(found.marginals["class"][items], found.upper[items], found.blame[items])


def _array(prediction: object) -> Floats:
    try:
        array = np.asarray(prediction)
    except ValueError as error:
        raise InputError(f"a prediction must have rows of equal length ({error})") from None
    if array.ndim not in (1, 2):
        raise InputError(f"a prediction must have the shape (B, k) or (k,), not {array.shape}")
    return array
