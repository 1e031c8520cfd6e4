"""Local search for a world of high weight in a factor graph of any width.

Each round anneals the best world for longer, which suits dense tables. Then it frees as many
variables as have a small tree and gives them their best states, which also gets past zeros.
"""

from __future__ import annotations

import math
from itertools import cycle
from time import monotonic

import numpy as np

from pdgfast._core.annealing import anneal
from pdgfast.arrays import Ints
from pdgfast.model import Model
from pdgfast.query.graph import EFFORT, GraphPosterior, graph_distribution
from pdgfast.query.network import Network
from pdgfast.query.planner import Planner

RULED_OUT = 1e6  # a zero costs as much as so many of the worst entry: not ∞, so moves can leave it
# The first temperatures, in turn, and the last, in typical changes when one variable moves.
HEATS, COLD = (0.5, 0.2, 1.5), 0.03
FIRST_SWEEPS = 50  # of annealing; each round has half as many again
SMALL_TREE = 1e5  # entries, which take about as long to pass over as to plan
GROWTH = 1.15  # of the number of variables that are freed, while their tree is small
IDLE_MOVES, IDLE_ROUNDS = 12, 12  # without a gain, that end a round and the search
GAIN = 1e-9  # nats; less is rounding


class Search:
    """For Π p^alpha, until the clock passes the deadline."""

    def __init__(self, graph: Model, deadline: float) -> None:
        scopes, logs = graph_distribution(graph, None).network
        worst = logs.min(initial=-1, where=logs > -math.inf)
        self.network = Network(scopes, np.maximum(logs, RULED_OUT * worst))
        self.planner = Planner(graph.variables, *self.network, math.inf)
        self.everything = b"\1" * len(self.planner.children)
        self.deadline, self.rng = deadline, np.random.default_rng(0)
        self.n_free = [8.0, 8.0]  # scattered, and around one variable
        squares = np.zeros(len(scopes.cards))
        for edge in graph.edges.values():
            span = edge.alpha * np.ptp(np.log(edge.table[edge.table > 0]))
            squares[[graph.positions[v] for v in edge.scope]] += span**2
        self.change = math.sqrt(np.median(squares[squares > 0])) if squares.any() else 1.0

    def log_weight(self, world: Ints) -> float:
        return self.planner.factors.sliced_tables(self.everything, world)[1]

    def improved(self, world: Ints, enough: float) -> Ints:
        """It ends early at a log weight that is `enough`."""
        if self.log_weight(world) < enough:
            world = self._climbed(world)
        idle, n_sweeps, heats = 0, FIRST_SWEEPS, cycle(HEATS)
        while idle < IDLE_ROUNDS and self._seconds > 0 and self.log_weight(world) < enough:
            hot, cold = next(heats) * self.change, COLD * self.change
            new = anneal(self.network, world, hot, cold, n_sweeps, n_sweeps, self._seconds)
            new, idle, n_sweeps = self._climbed(new), idle + 1, 3 * n_sweeps // 2
            if self.log_weight(new) > self.log_weight(world) + GAIN:
                world, idle = new, 0
        return world

    @property
    def _seconds(self) -> float:
        return self.deadline - monotonic()

    def _climbed(self, world: Ints) -> Ints:
        posterior, n = GraphPosterior(self.planner, {}), len(world)
        most, idle, local = self.log_weight(world), 0, False
        while idle < IDLE_MOVES and self._seconds > 0:
            local = not local
            free = self._ranked(local)[: int(self.n_free[local])].tolist()
            posterior.states = world.copy()
            posterior.states[free] = -1
            tree = self.planner.excerpt(self.everything, posterior.states, free, EFFORT).tree
            small = tree.entries < SMALL_TREE
            factor = GROWTH if small else 1 / GROWTH
            self.n_free[local] = min(max(factor * self.n_free[local], 1), n)
            idle += not small or len(free) == n
            if tree.entries < 10 * SMALL_TREE:
                world, last = posterior.best(free, 1), most
                most = self.log_weight(world)
                idle = 0 if most > last + GAIN else idle
        return world

    def _ranked(self, local: bool) -> Ints:
        """The variables in random order, or by their distance from a random one."""
        cards, starts, members = self.network.scopes
        keys, near = self.rng.random(len(cards)), np.zeros(len(cards), np.bool_)
        near[keys.argmin()], reached = True, 0
        while local and reached < (reached := near.sum()) < self.n_free[local]:
            touched = np.logical_or.reduceat(near[members], starts[:-1])
            near[members[touched.repeat(np.diff(starts))]] = True
            keys -= near
        return keys.argsort().astype(np.int32)
