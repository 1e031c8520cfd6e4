"""The E step for a hidden class with many children, at a cost per observed cell."""

from __future__ import annotations

import numpy as np

from pdgfast._core.records import LabelLists
from pdgfast.arrays import Floats
from pdgfast.model.packed import Scopes
from pdgfast.model.records import MISSING, Positions


def latent_class(scopes: Scopes, records: Positions) -> LatentClass | None:
    """Applies if every table has one variable that some record lacks, and at most one other.

    That other variable must be in no further table.
    """
    cards, starts, members = scopes
    sizes, uses = np.diff(starts), np.bincount(members, minlength=len(cards))
    hub = int(uses.argmax())
    star = uses[hub] == len(sizes) > 1 and sizes.max() == 2 and (np.delete(uses, hub) == 1).all()
    return LatentClass(scopes, hub, records) if star and records[:, hub].min() == MISSING else None


class LatentClass:
    """Checked records of a model in which the variable `hub` is the class."""

    def __init__(self, scopes: Scopes, hub: int, records: Positions) -> None:
        cards, starts, members = scopes
        self._lists = LabelLists(cards, records)
        # Where the factor of each label and class lies among the entries of the tables.
        blocks: dict[int, Positions] = {}
        priors, at, k = [], 0, int(cards[hub])
        for scope in np.split(members, starts[1:-1]):
            entries = at + np.arange(cards[scope].prod()).reshape(cards[scope])
            if len(scope) == 1:
                priors.append(entries)
            else:
                blocks[scope[scope != hub][0]] = entries.T if scope[0] == hub else entries
            at += entries.size
        blocks[hub] = at + np.eye(k, dtype=np.intp)  # its own cell is a child that never errs
        last = np.full((1, k), at)  # for the prior
        rows = np.concatenate([*(blocks[v] for v in range(len(cards))), last])
        self._entries = np.pad(rows, [(0, 0), (0, LabelLists.lanes(k) - k)], constant_values=at)
        self._priors = np.array(priors, np.intp).reshape(-1, k)
        places = np.empty(at + 2, np.intp)  # the other way round
        places[self._entries] = numbers = np.arange(self._entries.size).reshape(len(rows), -1)
        places[self._priors] = numbers[-1, :k]
        self._places = places[:at]

    def expect(self, log_tables: Floats, weights: Floats, n_threads: int) -> tuple[Floats, Floats]:
        """The counts and each record's log Z, as `expected_counts` defines them."""
        logs = np.concatenate([log_tables, [-np.inf, 0]]).take(self._entries, mode="clip")
        logs[-1, : self._priors.shape[1]] = log_tables[self._priors].sum(0)
        counts, log_z = self._lists.expect(logs, weights, n_threads)
        return counts.take(self._places, mode="clip"), log_z
