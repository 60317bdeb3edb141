"""The bond heat bath's two kernels run one chain: the oracle's, from every start state."""

import dataclasses
import itertools
import sys
from importlib.util import find_spec
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from oracles import chains, enumeration
from stand_ins.bond_kernels import attempt, draws_by
from stand_ins.devices import OnPtx, OnRealThreads

import gpusw
from gpusw import Graph, Ising, Potts, RandomCluster, lattice
from gpusw.kernels.run import MEMBER_SHIFT
from gpusw.methods import bond_heat_bath, bond_orders, sliced_plan
from gpusw.methods.bond_heat_bath import SCATTERED_SAMPLES, BondHeatBath
from gpusw.methods.sliced_plan import Layout
from gpusw.models.reductions import Problem
from gpusw.targets.cpu import Cpu

KEYS = np.array([-0x1234_5678_9ABC_DEF0, 77, 1 << 40])
CPU = Cpu(1)
seeds = st.integers(0, 1 << 40)
#: Short rims put labels, which large graphs need, to work on small ones.
patch_rims = st.sampled_from([2, 3, 5, 16])


def random_graph(random, most_nodes, most_bonds):
    n = int(random.integers(2, most_nodes + 1))
    bonds = [random.choice(n, 2, replace=False) for _ in range(random.integers(1, most_bonds + 1))]
    return Graph(bonds, n_nodes=n)


def sliced(patch_rim=16, target=CPU):
    return Layout(target.lanes, 1, patch_rim)


def check_every_start(graph, q, p, sample, starts, layouts):
    is_early = sample < SCATTERED_SAMPLES
    order = bond_orders.scattered_order(graph) if is_early else bond_orders.dissection(graph).order
    ends, noise = graph.edges[order.bonds].tolist(), chains.Noise(int(KEYS[0]), sample)
    method = BondHeatBath(Problem(RandomCluster(graph, q, p)))

    def step(age, state):
        return chains.bond_sweep(noise, age, state, graph.n_nodes, ends, q, p[order.bonds])

    for sweeps in (1, 2, 3, 4, 6, 10, 35, 70):
        reached = chains.from_the_past(step, starts, sweeps)
        for layout in layouts:
            bonds, met = attempt(method, CPU, layout, KEYS, [sample], sweeps)
            assert not met[0] or reached == {tuple(bonds[0, order.bonds].tolist())}
    assert met[0]


@settings(max_examples=40)
@given(seeds, st.sampled_from([0.3, 0.8, 1, 2, 2.5, 10]), patch_rims, st.booleans())
def test_every_start_state_ends_in_the_sample(seed, q, patch_rim, is_early):
    random = np.random.default_rng(seed)
    graph = random_graph(random, 5, 6)
    starts = list(itertools.product((0, 1), repeat=graph.n_edges))
    sample = seed % SCATTERED_SAMPLES if is_early else SCATTERED_SAMPLES + seed
    layouts = [None] if is_early else [None, sliced(patch_rim)]
    check_every_start(graph, q, random.random(graph.n_edges), sample, starts, layouts)


@pytest.mark.parametrize(("sides", "q", "p"), [((6, 5), 2, 0.586), ((3, 3, 3), 4, 0.5)])
def test_both_kernels_agree_with_a_plain_search(sides, q, p):
    graph = lattice(sides)
    starts = [(0,) * graph.n_edges, (1,) * graph.n_edges]
    check_every_start(graph, q, np.full(graph.n_edges, p), 99, starts, [None, sliced(6)])


def check_agreement(method, layout, units, sweeps, target=CPU):
    by_forest = attempt(method, CPU, None, KEYS, units, sweeps)
    by_slices = attempt(method, target, layout, KEYS, units, sweeps)
    assert np.array_equal(by_forest[1], by_slices[1])
    assert np.array_equal(by_forest[0], by_slices[0])
    return by_slices[1]


@settings(max_examples=120)
@given(seeds, patch_rims, st.sampled_from([0.4, 1.5, 2, 3, 5, 100]))
def test_the_kernels_give_the_same_samples_and_times(seed, patch_rim, q):
    random = np.random.default_rng(seed)
    graph = random_graph(random, 40, 70)
    strengths = random.random(graph.n_edges) if seed % 2 else 0.6
    if q % 1:
        model = RandomCluster(graph, q, strengths)
    else:
        field = np.outer(random.random(graph.n_nodes) < seed % 3 / 2, np.arange(q) == 1)
        model = Potts(graph, q, 1.5, coupling=strengths, field=field)
    units = SCATTERED_SAMPLES + np.sort(random.choice(400, random.integers(1, 300), replace=False))
    method = BondHeatBath(Problem(model))
    check_agreement(method, sliced(patch_rim), units + (seed << 7), int(random.integers(1, 40)))


def test_sixteen_lanes_and_samples_that_do_not_coalesce():
    target, method = Cpu(1, 16), BondHeatBath(Problem(Potts(lattice((13, 11)), 3, "critical")))
    met = check_agreement(method, sliced(16, target), np.arange(40, 640), 8, target)
    assert 0.1 < np.mean(met > 0) < 0.9


@pytest.mark.parametrize("per_member", [1, 72], ids=["a temperature each", "diluted"])
def test_each_member_of_a_family_has_its_own_couplings_and_key(per_member):
    graph, random = lattice((6, 6)), np.random.default_rng(0)
    couplings = random.random((3, per_member)) * (random.random((3, per_member)) < 0.8)
    problem = Problem(RandomCluster(graph, 2, 0.5))
    family = BondHeatBath(problem, dataclasses.replace(problem.bonds, couplings=couplings))
    samples = np.arange(SCATTERED_SAMPLES, 120)
    units = (np.arange(3)[:, None] << MEMBER_SHIFT | samples).ravel()
    assert check_agreement(family, sliced(6), units, 30).all()
    bonds = attempt(family, CPU, sliced(6), KEYS, units, 30)[0].reshape(3, len(samples), -1)
    for member in range(3):
        form = dataclasses.replace(problem.bonds, couplings=couplings[member].squeeze())
        alone = attempt(BondHeatBath(problem, form), CPU, None, KEYS[member:], samples, 30)[0]
        assert np.array_equal(alone, bonds[member])


def test_a_sample_is_the_same_alone_and_in_a_batch():
    model = Ising(lattice((12, 10)), "critical", field=0.01)
    batch, kernels = draws_by(model, 700)
    assert kernels >= {"bond_sandwich", "sliced_bonds"}
    for start in (0, SCATTERED_SAMPLES - 1, 300, 698):
        alone, kernels = draws_by(model, 2, start)
        assert "sliced_bonds" not in kernels
        assert np.array_equal(alone, batch[start : start + 2])


def test_the_first_samples_need_no_dissection():
    assert draws_by(Ising(lattice((9, 9)), 0.5), SCATTERED_SAMPLES)[1] == {"bond_sandwich"}


def test_a_graph_without_small_separators_stays_on_the_forest():
    random = np.random.default_rng(0)
    pairs = random.permutation(np.repeat(np.arange(4000), 6)).reshape(-1, 2)
    model = Ising(Graph(pairs[pairs[:, 0] != pairs[:, 1]]), 0.05)
    assert draws_by(model, 300)[1] == {"bond_sandwich", "dissect"}
    assert bond_orders.dissection(model.graph) is None


@pytest.mark.parametrize(
    ("sides", "jobs", "helpers"),
    [
        ((16, 16), 3000, None),
        ((16, 16), 10**5, 32),
        ((16, 16), 3 * 10**5, 8),
        ((16, 16), 10**6, 4),
        ((16,) * 3, 10**4, None),
    ],
)
def test_a_gpu_slices_only_batches_that_would_outlast_the_forest(sides, jobs, helpers):
    method = BondHeatBath(Problem(Ising(lattice(sides), "critical")))
    plan, _ = method._slicing(SimpleNamespace(is_host=False, cores=264), jobs, method.first_guess)
    assert (plan and plan.layout.helpers) == helpers


@pytest.mark.parametrize("lanes", [8, 16])
def test_a_square_lattice_takes_under_2_kb_a_bond(lanes):
    graph = lattice((96, 96))
    assert sliced_plan.cpu_plan(graph, Cpu(1, lanes), 2).bytes_for(2) <= 2048 * graph.n_edges


def test_the_forest_serves_where_a_plan_does_not_fit(monkeypatch):
    expected = draws_by(Ising(lattice((9, 8)), 0.5), 300)[0]
    monkeypatch.setattr(sliced_plan, "free_memory", lambda: 1000)
    found, kernels = draws_by(Ising(lattice((9, 8)), 0.5), 300)
    assert "sliced_bonds" not in kernels
    assert np.array_equal(found, expected)


def test_the_dissection_finds_a_lattices_short_cuts():
    graph = lattice((32, 32))
    order, tree, _ = bond_orders.dissection(graph)
    assert np.array_equal(np.sort(order.bonds), np.arange(graph.n_edges))
    halves = np.split(graph.edges[order.bonds], [tree.sizes[1]])
    assert len(np.intersect1d(*halves)) <= 64


@pytest.mark.parametrize("fewest_sliced", [1, 1 << 60], ids=["sliced", "forest"])
def test_the_law_of_coloured_clusters_with_a_ghost(fewest_sliced, monkeypatch):
    monkeypatch.setattr(bond_heat_bath, "FEWEST_SLICED", fewest_sliced)
    monkeypatch.setattr(sliced_plan, "CPU_PATCH_RIM", 2)
    edges, field = [(0, 1), (1, 2), (2, 3), (3, 0), (0, 2), (3, 4)], [0, 0, 0.4]
    model = Potts(Graph(edges), 3, 0.7, field=field)
    spins = gpusw.sample(model, 300_000, rng=1, method="bond-heat-bath", device=CPU).spins
    assert enumeration.potts(5, edges, 3, 0.7, field=field).p_value(spins) > 1e-6


@pytest.mark.skipif(not find_spec("numba_cuda"), reason="the CUDA extra is not installed")
def test_the_sliced_kernel_on_the_ptx():
    method = BondHeatBath(Problem(Potts(lattice((4, 3)), 3, 0.9, field=[0, 0.1, 0])))
    layout = next(iter(sliced_plan.GPU_LAYOUTS))._replace(patch_rim=4)
    assert check_agreement(method, layout, np.arange(40, 80), 4, OnPtx()).any()


@pytest.mark.skipif(sys.platform != "linux", reason="it uses pthread barriers")
@pytest.mark.parametrize(("helpers", "chunk"), [(2, 2), (6, 4)])
def test_the_sliced_kernel_on_real_threads(helpers, chunk):
    method = BondHeatBath(Problem(Potts(lattice((7, 6)), 3, "critical", field=[0, 0.1, 0])))
    layout = Layout(columns=2, helpers=helpers, patch_rim=6, chunk=chunk)
    assert check_agreement(method, layout, np.arange(40, 130), 8, OnRealThreads(2 * helpers)).any()


@pytest.mark.skipif(sys.platform != "linux", reason="it uses pthread barriers")
@pytest.mark.parametrize(("q", "p"), [(0.5, 0.25), (2, 0.586), (20, 0.7)])
def test_a_wide_team_answers_a_slices_questions_as_one_thread_does(q, p):
    """Away from q = 2, a slice has more questions than can be flooded at once."""
    method = BondHeatBath(Problem(RandomCluster(lattice((10, 9)), q, p)))
    in_both_orders = [SCATTERED_SAMPLES - 1, SCATTERED_SAMPLES]
    alone = attempt(method, CPU, None, KEYS, in_both_orders, 36)
    together = attempt(method, OnRealThreads(100), None, KEYS, in_both_orders, 36)
    assert alone[1].all()
    assert np.array_equal(alone[0], together[0])
    assert np.array_equal(alone[1], together[1])


def test_a_large_lattice_is_swept_a_cube_at_a_time():
    graph = lattice((300, 300), boundary="free", mask=np.arange(90_000).reshape(300, 300) % 97 > 0)
    order = bond_orders.scattered_order(graph)
    assert np.array_equal(np.sort(order.bonds), np.arange(graph.n_edges))
    assert np.array_equal(np.sort(order.ranks), np.arange(graph.n_nodes))
    columns = np.nonzero(graph.geometry.mask)[1][graph.edges[order.bonds[:4096]]]
    assert np.ptp(columns) < 150
