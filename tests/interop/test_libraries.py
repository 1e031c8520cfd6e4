"""Against the real libraries: their objects, and the files that they read and write."""

import itertools

import numpy as np
import pytest

import pdgfast as pf
from pdgfast.interop import to_pgmpy
from tests.model.samples import contents, joint, random_network

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning")


def assert_same_joint(model, probability, tolerance=1e-12):
    """`probability` takes a dict of states, and need not be normalised."""
    worlds = itertools.product(*model.variables.values())
    p = np.array([probability(dict(zip(model.variables, w, strict=True))) for w in worlds])
    np.testing.assert_allclose(joint(model).ravel(), p / p.sum(), atol=tolerance)


def lookup(model):
    table, variables = joint(model), model.variables
    return lambda world: table[tuple(variables[v].index(world[v]) for v in variables)]


def pgmpy_product(factors):
    return lambda world: np.prod(
        [f.values[tuple(f.get_state_no(v, world[v]) for v in f.variables)] for f in factors]
    )


def agrum_product(tensors):
    return lambda world: np.prod([t[{v: world[v] for v in t.names}] for t in tensors])


@pytest.mark.parametrize("seed", range(5))
def test_pgmpy_network_both_ways(seed):
    pytest.importorskip("pgmpy")
    model = random_network(seed)
    network = to_pgmpy(model)
    assert network.check_model()
    assert_same_joint(model, pgmpy_product(network.get_cpds()))
    assert contents(pf.from_pgmpy(network)) == contents(model)


def test_pgmpy_states_are_matched_by_name():
    models = pytest.importorskip("pgmpy.models")
    from pgmpy.factors.discrete import TabularCPD

    network = models.DiscreteBayesianNetwork([(1, "B")])
    network.add_cpds(TabularCPD(1, 2, [[0.3], [0.7]], state_names={1: ["y", "n"]}))
    with pytest.raises(pf.InputError, match="'B' has no TabularCPD"):
        pf.from_pgmpy(network)
    names = {"B": [False, True], 1: ["n", "y"]}
    network.add_cpds(TabularCPD("B", 2, [[0.1, 0.6], [0.9, 0.4]], [1], [2], names))
    model = pf.from_pgmpy(network)
    assert model.variables == {"1": ("y", "n"), "B": ("False", "True")}
    assert model.edges["B"].table.tolist() == [[0.6, 0.4], [0.1, 0.9]]


def test_pgmpy_undirected_models():
    models = pytest.importorskip("pgmpy.models")
    from pgmpy.factors.discrete import DiscreteFactor

    names = {"A": ["a", "b"], "B": ["x", "y", "z"], "C": ["u", "v"]}
    factors = [
        DiscreteFactor(["B", "A"], [3, 2], range(1, 7), names),
        DiscreteFactor(["B", "C"], [3, 2], range(3, 9), names),
    ]
    markov = models.DiscreteMarkovNetwork([("A", "B"), ("B", "C")])
    markov.add_factors(*factors)
    graph = models.FactorGraph()
    graph.add_edges_from([(name, factor) for factor in factors for name in factor.variables])
    graph.add_factors(*factors)
    for source in (markov, graph, markov.to_junction_tree()):
        model = pf.from_pgmpy(source)
        assert model.gamma == 1
        assert_same_joint(model, pgmpy_product(factors))


def test_pgmpy_refusals():
    models = pytest.importorskip("pgmpy.models")
    with pytest.raises(pf.InputError, match="not LinearGaussianBayesianNetwork"):
        pf.from_pgmpy(models.LinearGaussianBayesianNetwork())
    with pytest.raises(pf.InputError, match=r"not a Bayesian network.*target of both"):
        to_pgmpy(random_network(0) | random_network(0))


@pytest.mark.parametrize("format", ["BIF", "XMLBIF", "NET", "XDSL"])
def test_files_pass_to_and_from_pgmpy(tmp_path, format):
    readwrite = pytest.importorskip("pgmpy.readwrite")
    model, path = random_network(3, fewest=2), str(tmp_path / f"m.{format}")
    model.save(path)
    network = getattr(readwrite, f"{format}Reader")(path).get_model()
    assert_same_joint(model, pgmpy_product(network.get_cpds()))
    getattr(readwrite, f"{format}Writer")(network).write(path)
    assert_same_joint(pf.load(path), lookup(model), 1e-3)  # its NET has four decimals


def test_pyagrum_models():
    gum = pytest.importorskip("pyagrum")
    gum.initRandom(1)
    network = gum.fastBN("c{x|y|z}<-a[4];b->c->d[1,3];a->d;e")
    network.addOR(gum.LabelizedVariable("either", "", 2))
    network.addArc("b", "either")
    network.addArc("e", "either")
    network.addNoisyOR(gum.LabelizedVariable("noisy", "", 2), 0.1)
    network.addWeightedArc(network.idFromName("b"), network.idFromName("noisy"), 0.7)
    model = pf.from_pyagrum(network)
    assert model.variables["d"] == ("1", "2", "3")
    assert_same_joint(model, agrum_product([network.cpt(node) for node in network.nodes()]))
    field = gum.fastMRF("c[4]--a--b[3];c--d")
    assert_same_joint(
        pf.from_pyagrum(field), agrum_product([field.factor(scope) for scope in field.factors()])
    )
    with pytest.raises(pf.InputError, match="not InfluenceDiagram"):
        pf.from_pyagrum(gum.InfluenceDiagram())


@pytest.mark.parametrize("suffix", ["bif", "bifxml", "net"])
def test_files_pass_to_and_from_pyagrum(tmp_path, suffix):
    gum = pytest.importorskip("pyagrum")
    model, path = random_network(3, fewest=2), str(tmp_path / f"m.{suffix}")
    model.save(path)
    network = gum.loadBN(path)
    assert_same_joint(pf.from_pyagrum(network), lookup(model), 1e-6)  # it reads single precision
    gum.saveBN(network, path)
    assert_same_joint(pf.load(path), lookup(model), 1e-5)


def test_networkx_keeps_every_edge():
    pytest.importorskip("networkx")
    model = pf.PDG({"A": 2, "B": 2, "C": ["x"], "alone": 2})
    model.add_edge("A", [0.5, 0.5])
    model.add_edge("A", [0.1, 0.9], beta=3)
    model.add_edge("C", np.ones((2, 2, 1)), ["A", "B"], name="h")
    graph = model.to_networkx()
    first, second, hyper = (("edge", name) for name in model.edges)
    arcs = {(first, "A"), (second, "A"), ("A", hyper), ("B", hyper), (hyper, "C")}
    assert set(graph.edges) == arcs
    assert graph.nodes["alone"]["states"] == ("0", "1")
    assert graph.nodes[second]["beta"] == 3
