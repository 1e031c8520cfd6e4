"""A model's inconsistency as a PyTorch loss."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import reduce
from typing import TYPE_CHECKING, Any

import numpy as np

from pdgfast.arrays import Floats
from pdgfast.errors import ConvergenceError, NonConvexError, check_type, require
from pdgfast.learn.gradient import Gradient, gradient, gradient_batch
from pdgfast.model import Edge, Model
from pdgfast.solve.rows import Rows, by_edge, checked_rows
from pdgfast.solve.settings import Settings, checked_settings

if TYPE_CHECKING:
    import torch
else:
    torch = require("torch", "torch")

__all__ = ["inconsistency"]


def inconsistency(
    model: Model,
    tables: Mapping[str, object] | None = None,
    gamma: float | None = None,
    tol: float = 1e-6,
    *,
    beta: Mapping[str, object] | None = None,
    observations: object = None,
    encoded: bool = False,
    local: bool = False,
    n_threads: int | None = None,
) -> torch.Tensor:
    """The inconsistency of `model` with these tables and betas, differentiable once in each tensor.

    The result has the shape (B,) if a table or beta has a batch axis or `observations` are records,
    and is otherwise a scalar. It is computed in float64 on the CPU, and has the tensors' type and
    device. An infeasible item is inf, with a NaN gradient unless the loss leaves it out.
    """
    check_type(model, Model, "the first argument")
    settings = checked_settings(model.resolve_gamma(gamma), tol, local=local, n_threads=n_threads)
    if isinstance(observations, torch.Tensor):
        observations = observations.numpy(force=True)
    tables, beta = by_edge(model, tables, "tables"), by_edge(model, beta, "beta")
    arrays = _arrays(tables)
    rows = checked_rows(model, arrays, _arrays(beta), None, observations, encoded)
    by_table, by_beta = (
        {name: value for name, value in given.items() if isinstance(value, torch.Tensor)}
        for given in (tables, beta)
    )

    def solve() -> tuple[Floats, list[Floats]]:
        found = _solved(rows, list(by_table | by_beta), settings)
        slopes = [
            _rescaled(model.edges[name], arrays[name], found.tables[name]) for name in by_table
        ]
        slopes += [np.asarray(found.beta[name]) for name in by_beta]
        return np.asarray(found.inconsistency), slopes

    apply: Callable[..., torch.Tensor] = _Inconsistency.apply
    return apply(solve, *by_table.values(), *by_beta.values())


def _arrays(values: Mapping[str, object]) -> dict[str, Any]:
    """Tensors as arrays, and anything else as it is."""
    arrays = dict(values)
    for name, value in arrays.items():
        if isinstance(value, torch.Tensor):
            value = value.detach().cpu()
            arrays[name] = (value.double() if value.is_floating_point() else value).numpy()
    return arrays


def _solved(rows: Rows, names: list[str], settings: Settings) -> Gradient[Any, Any]:
    """Raises for an item that has no value, as a NaN would spread through training unseen."""
    if not rows.batched:
        return gradient(rows.model_at(0), names, settings)
    found = gradient_batch(rows, names, settings)
    for row in np.flatnonzero(np.isnan(found.inconsistency)).tolist():
        try:
            alone = gradient(rows.model_at(row), names, settings)
        except (ConvergenceError, NonConvexError) as error:
            error.args = (f"item {row}: {error}",)
            raise
        found.inconsistency[row] = alone.inconsistency
        for name in names:
            found.tables[name][row], found.beta[name][row] = alone.tables[name], alone.beta[name]
    return found


def _rescaled(edge: Edge, tables: Floats, slopes: Floats) -> Floats:
    """The chain rule through p = x / Σx, which is how a table is read:  (g - Σ p g) / Σx."""
    target = tuple(range(-len(edge.target), 0))
    sums = tables.sum(target, keepdims=True)
    mean = (tables * slopes).sum(target, keepdims=True) / sums
    return np.where(tables > 0, (slopes - mean) / sums, slopes)


class _Inconsistency(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, solve: Callable[[], tuple[Floats, list[Floats]]], *tensors: torch.Tensor
    ) -> torch.Tensor:
        value, ctx.slopes = solve()
        ctx.inputs = [(tensor.shape, tensor.dtype, tensor.device) for tensor in tensors]
        types = [tensor.dtype for tensor in tensors if tensor.is_floating_point()]
        dtype = reduce(torch.promote_types, types) if types else torch.float64
        return torch.tensor(value, dtype=dtype, device=tensors[0].device if tensors else "cpu")

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, upstream: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        grads: list[torch.Tensor | None] = [None]
        upstream = upstream.cpu().double()
        for slopes, (shape, dtype, device) in zip(ctx.slopes, ctx.inputs, strict=True):
            if not ctx.needs_input_grad[len(grads)]:
                grads.append(None)
                continue
            weight = upstream.reshape(upstream.shape + (1,) * (slopes.ndim - upstream.ndim))
            grad = torch.where(weight == 0, 0, weight * torch.from_numpy(slopes))
            grads.append(grad.sum_to_size(shape).to(device, dtype))
        return tuple(grads)
