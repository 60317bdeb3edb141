"""Numbers so large or so small that they could round others away."""

import numpy as np
import pytest
from oracles import enumeration

import gpusw
from gpusw import Graph, Ising, Potts, RandomCluster, lattice

EDGES = [(0, 1), (1, 2), (0, 2), (2, 3), (1, 3)]


def p_value(model, law, method="auto"):
    return law.p_value(gpusw.sample(model, 50_000, rng=1, method=method).array())


@pytest.mark.parametrize("method", ["elimination", "bond-heat-bath", "spin-heat-bath"])
def test_a_huge_field_is_a_clamp(method):
    law = enumeration.ising(4, EDGES, 0.5, clamp={0: 1})
    assert p_value(Ising(Graph(EDGES), 0.5, field={0: 1e20}), law, method) > 1e-6


def test_huge_fields_on_two_colours_leave_a_clamp_to_choose_between_them():
    model = Potts(Graph([(0, 1)]), 3, 1, field={1: [1e20, 1e20, 0]}, clamp={0: 1})
    law = enumeration.potts(2, [(0, 1)], 3, 1, field=[0, 0, -1000], clamp={0: 1})
    assert p_value(model, law) > 1e-6


@pytest.mark.parametrize("method", ["elimination", "spin-heat-bath"])
def test_the_hard_core_gas(method):
    keywords = {"coupling": -5000, "field": -1.3, "values": (0, 1)}
    law = enumeration.ising(4, EDGES, 1, **keywords)
    assert p_value(Ising(Graph(EDGES), 1, **keywords), law, method) > 1e-6


@pytest.mark.parametrize(
    ("boundary", "keywords"),
    [("free", {"values": (0, 1)}), ("free", {"clamp": {0: 1, 2: -1}}), ("fixed", {})],
)
def test_a_coupling_that_would_round_a_field_away_is_refused(boundary, keywords):
    with pytest.raises(gpusw.ArgumentError, match="at most 10,000"):
        Ising(lattice(3, boundary=boundary), 1, coupling=1e20, field=1, **keywords)


def test_a_wired_boundary_holds_at_tiny_q_and_p():
    graph = lattice((2, 2), boundary="fixed")
    moderate, tiny = (RandomCluster(graph, q, 0.3 * q) for q in (1e-9, 1e-40))
    law = enumeration.random_cluster(4, graph.edges.tolist(), 1, 0.5)
    law = law._replace(log_weights=moderate.log_weight(law.states))
    assert p_value(tiny, law) > 1e-6
    chances = law._replace(log_weights=tiny.log_weight(law.states)).chances
    np.testing.assert_allclose(chances, law.chances, atol=1e-6)


def test_fields_that_cannot_fit_in_memory_are_refused():
    with pytest.raises(gpusw.TooLargeError, match="colours"):
        gpusw.sample(Potts(lattice((2000, 2000), boundary="fixed"), 32768, 1), 1)
