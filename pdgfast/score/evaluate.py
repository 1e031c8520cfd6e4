"""Values, gradients and marginals of a batch of joints."""

from __future__ import annotations

import numpy as np

from pdgfast._core.score import slopes, weigh
from pdgfast.arrays import Floats
from pdgfast.score.joints import Joints, Run
from pdgfast.score.objective import Objective
from pdgfast.score.tiling import Tiling

DEEP = 2.0**600  # stands for −log 0: it swamps every finite term, and no weight makes it overflow
CANCELLED = 1e-14  # weights that sum to less than this share of the largest are taken to cancel


def values(objective: Objective, joints: Joints) -> Floats:
    tiling, forms, kappa = objective.tiling, objective.forms, objective.kappa
    result = joints.output()
    small = objective.tile_forms is not None
    for run in joints.runs(tiling, len(forms) + 4 if small else tiling.pieces * (tiling.width + 1)):
        if objective.tile_forms is not None:
            rows = run.reader.score(*objective.tile_forms)
            run.check(rows[0])
        else:
            rows = weigh(run.fold(kappa != 0), forms, kappa, joints.threads)
        _settle(objective, rows, result[run.items])
    return result


def values_and_gradients(objective: Objective, joints: Joints) -> tuple[Floats, Floats]:
    """F and ∂F/∂x_w = (Σ (k log m + c) + κ log x_w − F) / Z, over the entries m that cover w.

    Where x_w = 0 this is the limit from above. Its logs of 0 cancel if their weights do, and
    otherwise make it infinite.
    """
    tiling, forms, kappa = objective.tiling, objective.forms, objective.kappa
    result, gradients = joints.output(), joints.output(*joints.array.shape[1:])
    form = forms[0].copy()
    if 0 in objective.limits:
        form[1, forms[1 + objective.limits.index(0), 1] > 0] = np.inf

    def spread(run: Run, folded: Floats, value: Floats, floor: float, out: Floats) -> Floats:
        entries = slopes(folded, form, value, floor, joints.threads)
        for first, stop in run.spans():
            run.reader.spread(first, stop, entries, kappa, floor, out)
        return out

    for run in joints.runs(tiling, (tiling.pieces + 1) * (tiling.width + 1)):
        folded = run.fold(True)
        rows = weigh(folded, forms, kappa, joints.threads)
        _settle(objective, rows, result[run.items])
        gradient = spread(run, folded, rows[1], 0, gradients[run.items])
        if not folded[:, :-1].all() or (kappa and run.array.min() == 0):
            deep = spread(run, folded, rows[1], -DEEP, np.empty_like(gradient))
            noise = DEEP * CANCELLED * max(abs(form[0]).max(), abs(kappa), 1 / DEEP**0.5)
            gradient[deep > noise] = np.inf
            gradient[deep < -noise] = -np.inf
    return result, gradients


def marginals(tiling: Tiling, joints: Joints) -> Floats:
    """The tiling's last marginal of each joint, flat."""
    start, stop = tiling.starts[-2:]
    result = joints.output(stop - start)
    for run in joints.runs(tiling, tiling.pieces * (tiling.width + 1)):
        folded = run.fold(False)
        np.divide(folded[:, start:stop], folded[:, :1], out=result[run.items])
    return result


def _settle(objective: Objective, rows: Floats, out: Floats) -> None:
    """Write the scores, given a row of totals and a row per form."""
    np.maximum(rows[1], objective.least, out=out)
    for row, limit in zip(rows[2:], objective.limits, strict=True):
        out[row > limit] = np.inf
