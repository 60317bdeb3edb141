"""Each kind of step keeps the exact law, and forgets where it began."""

import importlib.util
import sys

import numpy as np
import pytest
from oracles import enumeration
from stand_ins.devices import OnPtx, OnRealThreads

from gpusw import Graph, Ising, Potts, lattice
from gpusw.analysis.batch import Batch
from gpusw.analysis.spin_meters import spin_meter
from gpusw.arguments import to_host
from gpusw.kernels.run import Rows
from gpusw.sampling.choice import prepared
from gpusw.steps.steppers import STEPPERS, stepper_for
from gpusw.targets.devices import target_for

EDGES = [(0, 1), (0, 1), (1, 2), (0, 2), (2, 3), (3, 4), (1, 4)]
GAUGED = [1, 1, -1, -1, 1, -1, 1]
CASES = [
    ("swendsen-wang", None, {"coupling": np.linspace(0.2, 1.5, 7), "field": 0.4}),
    ("swendsen-wang", None, {"coupling": GAUGED, "clamp": {0: -1}}),
    ("swendsen-wang", None, {"values": (0, 1)}),
    ("swendsen-wang", 3, {"field": [0, 0.7, 0]}),
    ("swendsen-wang", 3, {}),
    ("multi-cluster", None, {}),
    ("multi-cluster", None, {"coupling": GAUGED * np.linspace(0.2, 1.5, 7)}),
    ("multi-cluster", None, {"coupling": GAUGED}),
    ("multi-cluster", 2, {}),
    ("heat-bath", None, {}),
    ("heat-bath", None, {"field": [0.5, -1, 0, 0.2, 1], "clamp": {3: -1}}),
    ("heat-bath", None, {"field": -1, "values": (0, 1)}),
]
BETA = 0.45


def model_and_law(q, terms, beta=BETA):
    if q is None:
        return Ising(Graph(EDGES), beta, **terms), enumeration.ising(5, EDGES, BETA, **terms)
    return Potts(Graph(EDGES), q, beta, **terms), enumeration.potts(5, EDGES, q, BETA, **terms)


def advanced(kind, model, states, steps, device="cpu", first=0):
    target, problem = target_for(device), prepared(model).problem
    with target.active():
        items = target.xp.array(states, problem.dtype)
        rows = Rows(items, first, *states.shape, problem.base, problem.step)
        stepper_for(model, kind).advance(target, 12345, rows, steps)
        return to_host(items)


def exact_states(law, n=100_000):
    return np.random.default_rng(0).choice(law.states, n, p=law.chances)


@pytest.mark.parametrize(("kind", "q", "terms"), CASES)
def test_a_step_keeps_the_law_and_moves(kind, q, terms, device):
    model, law = model_and_law(q, terms)
    before = exact_states(law)
    after = advanced(kind, model, before, 1, device)
    assert law.p_value(after) > 1e-6
    assert (after != before).any(axis=1).mean() > 0.3


@pytest.mark.parametrize(("kind", "q", "terms"), CASES)
def test_many_steps_reach_the_law_from_one_state(kind, q, terms, device):
    model, law = model_and_law(q, terms)
    alike = np.tile(law.states[law.chances.argmax()], (20_000, 1))
    assert law.p_value(advanced(kind, model, alike, 150, device)) > 1e-6


@pytest.mark.parametrize("kind", STEPPERS)
def test_a_step_at_the_wrong_temperature_is_caught(kind):
    model, law = model_and_law(None, {}, 1.1 * BETA)
    assert law.p_value(advanced(kind, model, exact_states(law), 1)) < 1e-6


def turning(beta):
    """A model whose bonds are drawn in the first step and turned in the rest, and its law."""
    model = Ising(Graph(EDGES), beta)
    stepper_for(model, "multi-cluster").period = 100
    return model, enumeration.ising(5, EDGES, beta)


@pytest.mark.parametrize("beta", [0.02, 0.25, np.log(2) / 2, 0.45, 1.5])
@pytest.mark.parametrize("steps", [2, 5])
def test_turned_bonds_keep_the_law(beta, steps, device):
    model, law = turning(beta)
    assert law.p_value(advanced("multi-cluster", model, exact_states(law), steps, device)) > 1e-6


@pytest.mark.parametrize("beta", [0.25, 0.45])
def test_bonds_that_are_turned_without_their_later_digits_are_caught(beta):
    model, law = turning(beta)
    stepper = stepper_for(model, "multi-cluster")
    stepper._rare_chances[1] = np.floor(16 * stepper._rare_chances[1]) / 16
    assert law.p_value(advanced("multi-cluster", model, exact_states(law), 5)) < 1e-6


def energy_memory(model, period=None):
    """The energy's correlation with itself, summed over ten steps."""
    stepper, n_sites = stepper_for(model, "multi-cluster"), model.graph.n_nodes
    stepper.period = period or stepper.period
    rows = Rows(np.ones((512, n_sites), np.int8), 0, 512, n_sites, 1, -2)
    cuts = stepper.census(target_for("cpu"), 1, rows, 1, 150)[1][:, 50:]
    cuts = (cuts - cuts.mean()) / cuts.std()
    return 1 + 2 * sum((cuts[:, lag:] * cuts[:, :-lag]).mean() for lag in range(1, 11))


def test_turned_bonds_hasten_a_critical_lattice():
    turned, fresh = (energy_memory(Ising(lattice((6, 6, 6)), "critical"), it) for it in (None, 1))
    assert turned < 0.75 * fresh


def test_bonds_at_even_odds_are_not_turned():
    """They would alternate, and a site that was once cut off would be so at every other step."""
    cube = lattice((6, 6, 6))
    graph = Graph(cube.edges)  # its transition is unknown
    chosen, turned = (energy_memory(Ising(graph, np.log(2) / 2), it) for it in (None, 100))
    assert chosen < 1.5 < 2 < turned


@pytest.mark.parametrize("kind", ["honeycomb", "kagome"])
def test_a_flood_crosses_the_bonds_within_a_cell(kind):
    mask = np.ones(lattice((2, 2), kind=kind).shape, bool)
    mask[0, 1, 0] = False
    graph = lattice((2, 2), kind=kind, mask=mask)
    law = enumeration.ising(graph.n_nodes, graph.edges.tolist(), 0.6)
    assert law.p_value(advanced("multi-cluster", Ising(graph, 0.6), exact_states(law), 3)) > 1e-6


@pytest.mark.parametrize("kind", STEPPERS)
def test_a_chain_depends_only_on_its_number(kind):
    model = Ising(lattice((6, 5)), 0.4)
    states = np.random.default_rng(0).choice(model.palette, (700, 30))
    whole = advanced(kind, model, states, 3)
    np.testing.assert_array_equal(advanced(kind, model, states[45:70], 3, first=45), whole[45:70])


def test_bonds_that_pool_their_digits_open_independently():
    """On separate pairs of sites, a pair that began alike is parted only if its bond was closed."""
    pairs, beta = 70, -np.log1p(-(7 + 0.5) / 16) / 2
    model = Ising(Graph(np.arange(2 * pairs).reshape(pairs, 2)), beta)
    stepper = stepper_for(model, "multi-cluster")
    stepper.scaling.seeds = seeds = 100
    after = advanced("multi-cluster", model, np.ones((60_000, 2 * pairs)), 1)
    parted = after[:, ::2] != after[:, 1::2]
    one_is_seeded = 2 * ((1 - 1 / (2 * pairs)) ** seeds - (1 - 1 / pairs) ** seeds)
    chance = np.exp(-2 * beta) * one_is_seeded
    z = (parted.mean(axis=0) - chance) / np.sqrt(chance * (1 - chance) / len(after))
    assert abs(z).max() < 4.5 and abs(z.mean()) < 4.5 / np.sqrt(pairs)
    # Bonds that shared their later digits would close together, and widen this.
    assert parted.sum(axis=1).var() < 1.02 * pairs * chance * (1 - chance)


def test_a_census_counts_the_states_that_the_steps_reach():
    model, target = Ising(lattice((18, 17)), 0.45), target_for("cpu")
    states = np.random.default_rng(0).choice(model.palette, (300, 18 * 17))
    rows = Rows(states.copy(), 45, *states.shape, 1, -2)
    ones, cuts = stepper_for(model, "multi-cluster").census(target, 12345, rows, 2, 3)
    for turn in range(3):
        reached = advanced("multi-cluster", model, states, 2 * (turn + 1), first=45)
        u, v = model.graph.edges.T
        np.testing.assert_array_equal(ones[:, turn], (reached == -1).sum(axis=1))
        np.testing.assert_array_equal(cuts[:, turn], (reached[:, u] != reached[:, v]).sum(axis=1))
    np.testing.assert_array_equal(rows.items, reached)


@pytest.mark.parametrize(
    ("kind", "model", "mixes"),
    [
        ("heat-bath", Ising(lattice((12, 12)), 0.3, field=0.004), True),
        ("heat-bath", Ising(lattice((12, 12)), 0.6, field=0.004), False),
        ("heat-bath", Ising(lattice((12, 12)), 0.6), False),
        ("swendsen-wang", Ising(lattice((12, 12)), 0.6, field=0.004), True),
        ("swendsen-wang", Potts(lattice((12, 12)), 3, 1.2, field=[0.01, 0, 0]), True),
        ("swendsen-wang", Potts(lattice((12, 12)), 10, "critical"), False),
    ],
    ids=str,
)
def test_steps_are_trusted_only_where_they_are_known_to_mix(kind, model, mixes):
    assert np.isfinite(stepper_for(model, kind).steps_to_forget(1e7)) == mixes


@pytest.mark.parametrize(
    "stand_in",
    [
        pytest.param(
            OnPtx,
            marks=pytest.mark.skipif(
                not importlib.util.find_spec("numba_cuda"), reason="the CUDA extra is not installed"
            ),
        ),
        pytest.param(
            OnRealThreads,
            marks=pytest.mark.skipif(sys.platform != "linux", reason="it uses pthread barriers"),
        ),
    ],
)
def test_a_team_floods_and_measures_as_one_thread_does(stand_in):
    side, team = (6, OnPtx()) if stand_in is OnPtx else (16, OnRealThreads(7))
    model = Ising(lattice((side, side)), "critical")
    states = np.random.default_rng(0).choice(model.palette, (40, side**2), p=[0.9, 0.1])
    np.testing.assert_array_equal(
        advanced("multi-cluster", model, states, 2, team),
        advanced("multi-cluster", model, states, 2),
    )
    stepper = stepper_for(model, "multi-cluster")
    on_team, on_cpu = (
        stepper.census(each, 1, Rows(each.xp.array(states), 0, *states.shape, 1, -2), 1, 1)
        for each in (team, target_for("cpu"))
    )
    np.testing.assert_array_equal(on_team, on_cpu)
    model = Ising(lattice((12, 12)), 1, field=0.3)
    states = np.random.default_rng(0).choice(model.palette, (40, 144))
    found = Batch(model, team, team.xp.asarray(states), None)
    energies = spin_meter(model).floor + found.scalars["excess"]
    np.testing.assert_allclose(energies, model.energy(states), atol=1e-10)
    np.testing.assert_array_equal(found.scalars["m"], states.mean(axis=1))
