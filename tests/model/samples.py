"""Seeded random models, and their meaning by enumeration."""

import numpy as np

import pdgfast as pf


def random_table(rng, shape, n_given):
    """Rows with zeros and tiny entries."""
    table = rng.random(shape) * rng.choice([0, 1e-200, 1, 1, 1], shape)
    rows = table.reshape(int(np.prod(shape[:n_given])), -1)
    rows[np.arange(len(rows)), rng.integers(rows.shape[1], size=len(rows))] += 0.1
    return (rows / rows.sum(1, keepdims=True)).reshape(shape)


def random_network(seed, names=tuple("ABCDE"), states=("s0", "s1", "s2", "s3"), fewest=1):
    """A network whose variables are not listed parents first."""
    rng = np.random.default_rng(seed)

    def some(items, low, high):
        return [items[i] for i in rng.permutation(len(items))[: rng.integers(low, high + 1)]]

    model = pf.PDG({name: some(states, fewest, 4) for name in some(names, 5, 5)})
    order = some(list(model.variables), 5, 5)
    for i, child in enumerate(order):
        given = some(order[:i], 0, 3)
        shape = [len(model.variables[name]) for name in [*given, child]]
        model.add_edge(child, random_table(rng, shape, len(given)), given)
    return model


def random_pdg(seed):
    """Hyperedges, parallel edges and cycles, with positive tables."""
    rng = np.random.default_rng(seed)
    model = pf.PDG({name: int(rng.integers(2, 4)) for name in "ABC"})
    for _ in range(4):
        scope = list(rng.permutation(list("ABC"))[: rng.integers(1, 4)])
        n_given = rng.integers(len(scope))
        table = rng.random([len(model.variables[name]) for name in scope]) + 0.05
        table /= table.sum(tuple(range(n_given, len(scope))), keepdims=True)
        model.add_edge(
            scope[n_given:], table, scope[:n_given], alpha=rng.random(), beta=1 + rng.random()
        )
    return model


def product(variables, factors):
    """The product of (scope, array) pairs, with one axis for each variable."""
    axes = {name: i for i, name in enumerate(variables)}
    result = np.ones([len(states) for states in variables.values()])
    every = list(axes.values())
    for scope, array in factors:
        result = np.einsum(result, every, array, [axes[name] for name in scope], every)
    return result


def joint(model):
    """The distribution of a network or a factor graph."""
    result = product(model.variables, [(e.scope, e.table**e.alpha) for e in model.edges.values()])
    return result / result.sum()


def contents(model):
    """Everything in a model, to the bit."""
    edges = {
        name: (e.name, e.given, e.target, e.table.tobytes(), e.alpha, e.beta, e.log_scale)
        for name, e in model.edges.items()
    }
    return list(model.variables.items()), edges, model.gamma
