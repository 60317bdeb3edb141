"""Models too large to enumerate, against exact results."""

import numpy as np
import pytest
from oracles import enumeration, kaufman

import gpusw
from gpusw import Graph, Ising, Potts, lattice

MOST_ERRORS = 4.5


def errors_off(values, exact):
    return abs(values.mean() - exact) / values.std(ddof=1) * len(values) ** 0.5


@pytest.mark.parametrize("sides", [(16, 16), (6, 24), (9, 15)])
@pytest.mark.parametrize(
    ("method", "beta"),
    [("bond-heat-bath", 0.3), ("bond-heat-bath", kaufman.CRITICAL), ("bond-heat-bath", 0.6),
     ("swendsen-wang", 0.18), ("spin-heat-bath", 0.35)],
)  # fmt: skip
def test_energy_agrees_with_kaufman(sides, method, beta, device):
    model = Ising(lattice(sides), beta)
    spins = gpusw.sample(model, 5000, rng=2, method=method, device=device).spins
    energies = -sum(spins * np.roll(spins, 1, axis) for axis in (1, 2)).mean(axis=(1, 2))
    assert errors_off(energies, kaufman.energy(*sides, beta)) < MOST_ERRORS
    assert errors_off(energies, kaufman.energy(*sides, 1.02 * beta)) > 2


@pytest.mark.parametrize("beta", [0.2, kaufman.CRITICAL, 2])
def test_elimination_on_a_strip(beta):
    assert gpusw.log_z(Ising(lattice((40, 5)), beta)) == pytest.approx(kaufman.log_z(5, 40, beta))


def test_elimination_finds_a_narrow_order_for_a_shuffled_spin_glass():
    random, strip = np.random.default_rng(1), lattice((60, 6))
    signs, names = random.choice([-1, 1], strip.n_edges), random.permutation(strip.n_nodes)
    model = Ising(Graph(names[strip.edges]), 2, coupling=signs)
    assert gpusw.explain(model).method == "elimination"
    assert gpusw.log_z(model) == pytest.approx(gpusw.log_z(Ising(strip, 2, coupling=signs)))
    slope = (gpusw.log_z(model.with_beta(2.001)) - gpusw.log_z(model.with_beta(1.999))) / 0.002
    assert errors_off(model.energy(gpusw.sample(model, 3000, rng=1).spins), -slope) < MOST_ERRORS


@pytest.mark.parametrize(("q", "agreeing"), [(3, 0.855031138), (4, 0.840434444)])
def test_critical_potts_agrees_with_the_transfer_matrix(q, agreeing, device):
    spins = gpusw.sample(Potts(lattice((4, 4)), q, "critical"), 50_000, rng=1, device=device).spins
    assert errors_off((spins == np.roll(spins, 1, 1)).mean(axis=(1, 2)), agreeing) < MOST_ERRORS


@pytest.mark.parametrize("sides", [(1, 1), (1, 5), (2, 1), (2, 2), (2, 3), (2, 2, 2)])
@pytest.mark.parametrize("method", ["swendsen-wang", "bond-heat-bath", "spin-heat-bath", "auto"])
def test_sides_of_1_and_2(sides, method):
    law = enumeration.ising(np.prod(sides), enumeration.torus(*sides), 0.25)
    spins = gpusw.sample(Ising(lattice(sides), 0.25), 50_000, rng=1, method=method).spins
    assert spins.shape[1:] == sides and law.p_value(spins) > 1e-6


@pytest.mark.parametrize("method", ["swendsen-wang", "bond-heat-bath", "spin-heat-bath", "tree"])
@pytest.mark.parametrize(("edges", "beta"), [([], 3), ([(0, 1), (1, 2)], 0)])
def test_without_bonds_or_at_beta_0_all_states_are_equally_likely(edges, beta, method):
    spins = gpusw.sample(Potts(Graph(edges, n_nodes=4), 3, beta), 20_000, rng=1, method=method)
    assert enumeration.potts(4, [], 3, 0).p_value(spins.spins) > 1e-6


@pytest.mark.parametrize("method", ["swendsen-wang", "bond-heat-bath", "elimination", "auto"])
@pytest.mark.parametrize("beta", [10, 1000])
def test_cold_components_are_each_aligned_and_independent(beta, method):
    piece = lattice((3, 3)).edges
    graph = Graph(np.concatenate([piece, piece + 9]), n_nodes=19)
    spins = gpusw.sample(Ising(graph, beta), 4000, rng=1, method=method).spins
    assert (spins[:, :9] == spins[:, :1]).all() and (spins[:, 9:18] == spins[:, 9:10]).all()
    assert enumeration.ising(3, [], 0).p_value(spins[:, [0, 9, 18]]) > 1e-6


@pytest.mark.parametrize("method", ["bond-heat-bath", "spin-heat-bath", "elimination", "auto"])
def test_a_huge_field_wins(method):
    model = Ising(lattice((4, 4)), 1000, coupling=0.001, field=-1)
    assert (gpusw.sample(model, 100, rng=1, method=method).spins == -1).all()
