"""Errors cover the truth on models with a phase so light that a short run misses it."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from oracles import cliques, enumeration

import gpusw
from gpusw import Ising, Potts, RandomCluster, complete_graph, lattice
from gpusw.steps.costs import COSTS
from gpusw.steps.rivals import rivals_of
from gpusw.steps.routes import chain_worth

SEEDS = range(60)


@pytest.fixture
def dear_samples(monkeypatch):
    """Small models' runs are then as short as large ones' would be."""
    monkeypatch.setattr("gpusw.steps.planning._UNNOTICED_NANOSECONDS", 0)


def truths(n, beta, m, energies, chances):
    def variance(values):
        return chances @ values**2 - (chances @ values) ** 2

    return {
        "abs_magnetisation": chances @ abs(m),
        "energy": chances @ energies / n,
        "susceptibility": beta * n * variance(abs(m)),
        "specific_heat": beta**2 * variance(energies) / n,
        "binder": 1 - (chances @ m**4) / (3 * (chances @ m**2) ** 2),
    }


def is_down(spins):
    return spins.reshape(len(spins), -1).sum(axis=1) < 0


def share_of_colour_2(spins):
    return (spins == 2).mean(axis=1)


def ising_in_a_field():
    n, beta, field = 24, 0.12, 1.1
    sums, energies, chances = cliques.ising(n, beta, field)
    exact = truths(n, beta, sums / n, energies, chances)
    exact |= {"magnetisation": chances @ sums / n, is_down: chances @ (sums < 0)}
    return Ising(complete_graph(n), beta, field=field), exact


def potts(n, q, beta, field):
    counts, energies, chances = cliques.potts(n, q, beta, field)
    m = np.sqrt(((q * ((counts / n) ** 2).sum(axis=1) - 1) / (q - 1)).clip(0))
    exact = truths(n, beta, m, energies, chances) | {share_of_colour_2: chances @ counts[:, 2] / n}
    return Potts(complete_graph(n), q, beta, field=field), exact


def beside_a_first_order_transition():
    n, q, beta = 6, 60, 1.9
    squares, chances = cliques.many_colours(n, q, beta)
    m = np.sqrt((q * squares / n**2 - 1) / (q - 1))
    return Potts(complete_graph(n), q, beta), truths(n, beta, m, (n - squares) / 2, chances)


def two_communities():
    n, beta, across = 12, 0.3, 0.07
    sums, energies, chances = cliques.two_ising(n, beta, across)
    couplings = np.kron([[1, across], [across, 1]], np.ones((n, n))) - np.eye(2 * n)
    return Ising(couplings, beta), truths(2 * n, beta, sums / (2 * n), energies, chances)


def network_of_zeros_and_ones():
    """Its fields pull both ways, so it has no clusters."""
    edges = [(u, v) for u in range(12) for v in range(u)]
    terms = {"field": -5.5 - 0.5 + np.cos(np.arange(12)), "values": (0, 1)}
    law = enumeration.ising(12, edges, 1.1, **terms)
    m = law.states.mean(axis=1)
    exact = truths(12, 1.1, m, -law.log_weights / 1.1, law.chances)
    return Ising(gpusw.Graph(edges), 1.1, **terms), exact


LOPSIDED = {
    "Ising in a field": ising_in_a_field,
    "Potts in a field": lambda: potts(24, 3, 0.25, [1.1, 0, 0]),
    "Potts beside its first-order transition": beside_a_first_order_transition,
    "two communities": two_communities,
    "a network of 0 and 1": network_of_zeros_and_ones,
}


def deviations(model, exact, seeds=SEEDS, **size):
    """In standard errors, for each seed and observable; and the first observable's errors."""
    wanted = {str(k): observable for k, observable in enumerate(exact)}
    runs = [gpusw.estimate(model, observables=wanted, rng=k, threads=1, **size) for k in seeds]
    values, errors = np.array([[(it.value, it.error) for it in run.values()] for run in runs]).T
    return np.nan_to_num((values.T - list(exact.values())) / errors.T, nan=np.inf), errors[0]


def covers(z):
    return (abs(z) > 2).mean(axis=0).max() <= 0.2 and abs(z).max() < 4.5


@pytest.mark.parametrize("name", LOPSIDED)
def test_every_error_covers_the_truth_and_the_first_is_the_one_asked_for(name, dear_samples):
    z, errors = deviations(*LOPSIDED[name](), error=0.003)
    assert covers(z)
    assert errors.max() < 1.5 * 0.003


@pytest.mark.parametrize(
    ("name", "function"), [("Ising in a field", is_down), ("Potts in a field", share_of_colour_2)]
)
def test_a_given_number_of_samples_allows_for_the_other_colours_phases(name, function):
    model, exact = LOPSIDED[name]()
    assert covers(deviations(model, {function: exact[function]}, n=200)[0])


def frozen_potts():
    law = enumeration.potts(9, enumeration.torus(3, 3), 3, beta := 1.5)
    shares = (law.states[:, :, None] == np.arange(3)).mean(axis=1)
    m = np.sqrt((1.5 * (shares**2).sum(axis=1) - 0.5).clip(0))
    return Potts(lattice((3, 3)), 3, beta), truths(9, beta, m, -law.log_weights / beta, law.chances)


def enumerated(edges, beta, **terms):
    graph = gpusw.Graph(edges)
    law = enumeration.ising(graph.n_nodes, graph.edges, beta, **terms)
    m = law.states.mean(axis=1)
    exact = truths(graph.n_nodes, beta, m, -law.log_weights / beta, law.chances)
    return Ising(graph, beta, **terms), exact | {"magnetisation": law.chances @ m}


def frustrated_ferromagnet():
    coupling = np.where(np.arange(66) % 8 == 3, -1, 1)
    return enumerated(complete_graph(12).edges, 0.35, coupling=coupling, field=0.6)


def cold_glass():
    coupling = np.random.default_rng(2).choice([-1, 1], 24)
    return enumerated(lattice((3, 4)).edges, 1.7, coupling=coupling)


def mixed_fields():
    return enumerated(lattice((3, 4)).edges, 0.7, field=0.3 + 1.2 * np.cos(2 * np.arange(12)))


@pytest.mark.parametrize(
    "case",
    [frozen_potts, network_of_zeros_and_ones, frustrated_ferromagnet, cold_glass, mixed_fields],
)
def test_200_samples_allow_for_rare_values(case, monkeypatch):
    assert covers(deviations(*case(), n=200)[0])
    monkeypatch.setattr("gpusw.analysis.rare_phases.rivals_of", lambda model, thorough: None)
    monkeypatch.setattr("gpusw.analysis.estimates._OUTLIERS", 0)
    assert not covers(deviations(*case(), n=200)[0])


@pytest.mark.parametrize(("side", "boundary", "beta"), [(12, "periodic", 0.52), (8, "free", 0.8)])
def test_a_susceptibility_allows_for_walls_that_few_samples_show(side, boundary, beta, monkeypatch):
    model = Ising(lattice((side, side), boundary=boundary), beta)
    samples = gpusw.sample(model, 200 * 200, rng=1, threads=1)
    exact = beta * side**2 * abs(samples.spins.mean(axis=(1, 2))).var()

    def worst():
        runs = [samples[k : k + 200].estimate("susceptibility") for k in range(0, 40_000, 200)]
        return max(abs(run.value - exact) / run.error for run in runs)

    assert worst() < 4.5
    monkeypatch.setattr("gpusw.analysis.rare_phases.rivals_of", lambda model, thorough: None)
    assert worst() > 4.5


@pytest.mark.parametrize(
    "model",
    [
        Ising(lattice((16, 16)), "critical"),
        Ising(complete_graph(60), 1.1 / 60),
        Ising(lattice((16, 16)), 0.5, field=1.5 * np.cos(np.arange(256) ** 2)),
    ],
    ids=str,
)
def test_ordinary_errors_are_those_of_the_samples_scatter(model):
    samples = gpusw.sample(model, 500, rng=1, threads=1)
    m = samples.spins.reshape(500, -1).mean(axis=1)
    found, squares = samples.estimates(), (abs(m) - abs(m).mean()) ** 2
    assert found["magnetisation"].error == pytest.approx(m.std(ddof=1) / 500**0.5)
    scatter = model.beta * model.graph.n_nodes * squares.std() / 500**0.5
    assert found["susceptibility"].error == pytest.approx(scatter, rel=0.01)


def test_a_quench_that_is_trapped_in_a_glass_widens_no_error(monkeypatch):
    graph = lattice((16, 16), boundary="free")
    model = Ising(graph, 1.5, coupling=np.random.default_rng(0).normal(size=graph.n_edges))
    samples = gpusw.sample(model, 100, rng=1, threads=1)
    u, v = samples.spins.reshape(100, -1)[:, graph.edges.T].swapaxes(0, 1)
    scatter = ((u * v) @ model.couplings).std(ddof=1) / 256 / 100**0.5
    assert samples.estimate("energy").error == pytest.approx(scatter)
    monkeypatch.setattr("gpusw.analysis.rare_phases._TRUSTED_LOSS", 0)
    assert samples.estimate("energy").error > 1.5 * scatter


def test_a_loose_error_still_covers_a_variance_with_a_long_tail():
    assert covers(deviations(*potts(20, 5, 0.25, 0), range(30), error=0.01)[0])


@pytest.mark.filterwarnings("ignore:the error on")
@pytest.mark.parametrize("name", LOPSIDED)
def test_without_the_allowances_those_errors_fail(name, dear_samples, monkeypatch):
    monkeypatch.setattr("gpusw.analysis.rare_phases.rivals_of", lambda model, thorough: None)
    monkeypatch.setattr("gpusw.analysis.estimates._OUTLIERS", 0)
    assert not covers(deviations(*LOPSIDED[name](), error=0.003)[0])


def test_a_cold_lattice_in_a_weak_field(monkeypatch):
    """With exact samples so dear that steps continue them."""
    monkeypatch.setattr("gpusw.steps.routes.COSTS", COSTS._replace(forecast_unit=10))
    beta, field, n = 0.6, 0.004, 32 * 32
    # Two phases with Yang's magnetisation; within each, the field adds about 2e-4.
    spontaneous = (1 - np.sinh(2 * beta) ** -4) ** (1 / 8)
    exact = {
        "abs_magnetisation": spontaneous + 2e-4,
        "magnetisation": spontaneous * np.tanh(beta * field * n * spontaneous) + 2e-4,
    }
    model = Ising(lattice((32, 32)), beta, field=field)
    assert gpusw.estimate(model, error=1.5e-4, rng=1).step_kind == "swendsen-wang"
    z, _ = deviations(model, exact, range(12), error=1.5e-4)
    assert covers(z)


def test_a_run_is_long_enough_for_a_phase_that_its_pilot_missed():
    model, exact = ising_in_a_field()
    z, errors = deviations(model, {is_down: exact[is_down]}, error=0.001)
    assert covers(z)
    assert errors.max() < 0.0015


@pytest.mark.parametrize(
    "model",
    [
        Ising(lattice((32, 32)), 0.6),
        Ising(lattice((32, 32)), 0.6, coupling=-1),
        Ising(lattice((16, 16)), 0.4, field=0.001),
        Ising(lattice((32, 32)), 0.6, field=0.3),
        Potts(lattice((16, 16)), 3, "critical"),
        Ising(complete_graph(30), 0.01, field=0.1),
        RandomCluster(lattice((8, 8)), 2, 0.6),
    ],
    ids=str,
)
def test_models_that_rule_out_a_rare_phase_keep_the_jackknifes_errors(model):
    assert rivals_of(model, thorough=True) is None


def test_rivals_keep_clamps_and_sites_that_their_fields_hold():
    model = Ising(lattice((12, 12)), 0.6, field={0: 1e6}, clamp={77: 1})
    rivals = rivals_of(model, thorough=True)
    assert (rivals.states[:, [0, 77]] == 1).all()
    assert rivals.states.mean(axis=1).min() < -0.8


def test_a_function_need_not_be_finite_on_a_rival():
    def logarithm(spins):
        return np.log(spins.mean(axis=1))

    model = Ising(complete_graph(24), 0.12, field=3)
    assert 0 < gpusw.estimate(model, 100, observables=logarithm, rng=1)["logarithm"].error < 0.01


def test_a_first_order_random_cluster_model_allows_for_its_other_phase():
    model = RandomCluster(lattice((6, 6)), 50, 0.8)
    found = gpusw.estimate(model, error=0.002, observables="bond_density", rng=1)
    assert found.n >= 3 * 0.5 / 0.002


def test_a_run_that_ends_far_above_its_error_says_so(dear_samples):
    calls = []

    def grows(spins):
        calls.append(len(spins))
        return spins[:, 0] * (1 if len(calls) == 1 else 100)

    with pytest.warns(RuntimeWarning, match="times the 0.1 that was asked for"):
        gpusw.estimate(Ising(lattice(5), 0.1), error=0.1, observables=grows, rng=1)


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.integers(1, 12), st.integers(1, 4), st.floats(0, 0.99))
def test_a_chains_worth_is_that_of_its_covariances(rounds, branches, correlation):
    branch, time = np.divmod(np.arange(branches * rounds), rounds)
    along, through_start = abs(time[:, None] - time), time[:, None] + time + 2
    covariances = correlation ** np.where(branch[:, None] == branch, along, through_start)
    assert chain_worth(rounds, branches, correlation) == pytest.approx(1 / covariances.mean())
