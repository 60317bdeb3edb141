import math

import networkx as nx
import numpy as np
import pytest
from oracles.enumeration import chi_square

import gpusw
from gpusw import Ising, Potts, lattice, theory

#: Theorem 1's table as printed, for the degrees 2 to 7.
TABLE = {
    2: [0.410, 0.260, 0.188, 0.148, 0.121, 0.103],
    None: [0.318, 0.202, 0.147, 0.116, 0.095, 0.081],
}


def potts(graph, q, p):
    return Potts(graph, q, -math.log1p(-p))


def steps(model, n=200, method="swendsen-wang", device="cpu"):
    return gpusw.coupling_times(model, n, method=method, rng=1, device=device)


def promised(model):
    return {guarantee.theorem: guarantee.steps for guarantee in theory.guarantees(model)}


@pytest.mark.parametrize("q", TABLE)
def test_the_table_of_theorem_1(q):
    assert [round(theory.theorem1_threshold(degree, q), 3) for degree in range(2, 8)] == TABLE[q]


def test_theorem_1_promises_nothing_past_its_threshold():
    assert theory.theorem1_time(100, 0.19, 4, 2) == math.inf
    # Here the printed formula is negative, for want of the condition p (degree - 1) < 1.
    assert theory.theorem1_factor(0.4, 4, 2) == math.inf
    assert theory.theorem1_time(100, 0, 4, 2) == 1
    assert promised(Ising(lattice((8, 8)), "critical")) == {}
    assert promised(Ising(lattice((3, 3)), 0.01, coupling=-1)) == {}


@pytest.mark.parametrize(("q", "p"), [(2, 0.1), (2, 0.18), (20, 0.14)])
def test_swendsen_wang_couples_within_theorem_1s_time(q, p, device):
    model = potts(lattice((16, 16)), q, p)
    factor = 1 - (1 - p) ** 4 + (q - 1) / (2 * q) * 4 * p / (1 - 3 * p)
    assert promised(model) == {1: math.ceil(math.log(512) / -math.log(factor))}
    assert np.median(steps(model, device=device)) <= promised(model)[1]


@pytest.mark.parametrize("q", [2, 3])
def test_swendsen_wang_couples_in_theorem_2s_range(q, device):
    threshold = theory.theorem2_threshold(128, q)
    assert threshold == 1 - 1 / (128 * q)
    model = potts(lattice((8, 8)), q, threshold + 1e-9)
    assert promised(model) == {2: 2 * (128 * q) ** 2}
    assert steps(model, device=device).max() < 5 * q * 64
    assert promised(potts(model.graph, q, threshold - 1e-3)) == {}


@pytest.mark.parametrize("q", [2, 3])
def test_swendsen_wang_couples_in_theorem_3s_range_though_later_than_claimed(q, device):
    threshold = theory.theorem3_threshold(64, q)
    assert threshold == pytest.approx(2 * q * math.log(q * 64**2) / 64)
    model = potts(gpusw.complete_graph(64), q, threshold + 0.01)
    assert promised(model) == {3: 64 / (2 * q)}
    assert 64 / (2 * q) < np.median(steps(model, 50, device=device)) < 1.5 * (q - 1) * 64


@pytest.mark.parametrize(("q", "p"), [(2, 0.3), (2, 0.99), (5, 0.8)])
def test_a_trees_coupling_time_has_its_exact_law(q, p, device):
    model = potts(nx.random_labeled_tree(30, seed=1), q, p)
    times = steps(model, 20_000, "tree", device)
    whole = np.arange(times.max() + 1)
    law = (1 - (p * (1 - 1 / q)) ** whole) ** 29
    np.testing.assert_allclose(theory.tree_coupling_cdf(whole + 0.5, 29, p, q), law)
    assert chi_square(np.bincount(times)[1:], np.diff(law))[2] > 1e-6
    other = theory.tree_coupling_cdf(whole, 25, p, q)
    assert chi_square(np.bincount(times)[1:], np.diff(other))[2] < 1e-6
    assert np.median(times) <= promised(model)[4] <= np.median(times) + 2


def test_the_mixing_time_bound_holds_for_a_chain_whose_distance_is_known():
    """On one bond, a state that agrees is at least r^t / 2 from the law, where r = p / 2."""
    times = steps(potts(gpusw.path_graph(2), 2, 0.9), 5000, "tree")
    for distance in (0.25, 1e-3, 1e-9):
        true_time = math.log(2 * distance) / math.log(0.45)
        assert true_time <= theory.mixing_time_bound(times, distance) <= 1.2 * true_time + 3


def test_too_few_times_bound_nothing():
    assert theory.mixing_time_bound([]) == theory.mixing_time_bound([5]) == math.inf


@pytest.mark.parametrize(
    "call",
    [
        lambda: theory.theorem1_threshold(0),
        lambda: theory.theorem1_threshold(4, 1),
        lambda: theory.theorem1_time(10, 1.5, 4),
        lambda: theory.theorem2_threshold(0, 2),
        lambda: theory.theorem3_threshold(1, 2),
        lambda: theory.theorem4_time(5, "half", 2),
        lambda: theory.mixing_time_bound([1, 2], 1),
        lambda: theory.mixing_time_bound([1, np.nan]),
        lambda: theory.mixing_time_bound([-1, 2]),
        lambda: theory.guarantees("model"),
    ],
)
def test_bad_arguments(call):
    with pytest.raises(gpusw.Error):
        call()
