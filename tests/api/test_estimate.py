import tracemalloc

import numpy as np
import pytest
from oracles import kaufman
from stand_ins.devices import OnCpuKernels

import gpusw
from gpusw import Ising, Potts, RandomCluster, lattice
from gpusw.analysis.observables import resolve
from gpusw.analysis.streaming import Recipe
from gpusw.api.estimate import run_recipe
from gpusw.sampling.request import Request
from gpusw.steps.routes import Continuation
from gpusw.steps.steppers import STEPPERS
from gpusw.targets import cpu

MODEL = Ising(lattice((12, 12)), "critical")


def numbers(found):
    return np.concatenate([np.ravel([it.value, it.error]) for it in found.values()])


def continued(going_on, device="cpu", threads=None, names=None, n=150):
    recipe = Recipe(resolve(MODEL, names), n, going_on)
    request = Request(MODEL, 1, device=device, threads=threads)
    return run_recipe(request, recipe, None, None, lambda done, total: None)[0]


def test_it_measures_the_samples_that_sample_draws(device):
    found = gpusw.estimate(MODEL, 300, rng=1, device=device)
    spins = gpusw.sample(MODEL, 300, rng=1).spins
    sizes = np.abs(spins.mean(axis=(1, 2)))
    assert found["abs_magnetization"].value == pytest.approx(sizes.mean(), rel=1e-12)
    assert found["abs_magnetisation"].error == pytest.approx(sizes.std(ddof=1) / 300**0.5)
    assert found["energy"].value == pytest.approx(MODEL.energy(spins).mean() / 144, rel=1e-12)
    assert (found.n, found.steps, found.step_kind, found.seed) == (300, 0, None, 1)


def test_a_users_functions():
    def corner(spins):
        return spins[:, 0, :2]

    def vandal(spins):
        spins[...] = 1
        return spins.sum(axis=(1, 2))

    found = gpusw.estimate(MODEL, 200, observables=[vandal, corner], rng=1)
    expected = gpusw.sample(MODEL, 200, rng=1).spins[:, 0, :2].mean(axis=0)
    np.testing.assert_allclose(found["corner"].value, expected)
    named = gpusw.estimate(MODEL, 200, observables={"a": corner, "b": "energy"}, rng=1)
    assert list(named) == ["a", "b"]


@pytest.mark.parametrize(("side", "beta"), [(16, 0.38), (16, kaufman.CRITICAL), (15, 0.55)])
def test_chains_reach_the_error_and_kaufmans_values(side, beta, device):
    model, names = Ising(lattice((side, side)), beta), ["energy", "specific_heat"]
    found = gpusw.estimate(model, error=5e-4, observables=names, rng=1, device=device)
    assert found.chains >= 100 and found.steps > 0
    assert f"{found.steps:,} {found.step_kind} steps" in str(found)
    assert 0.6 < found["energy"].error / 5e-4 < 1.35
    for name in names:
        exact = getattr(kaufman, name)(side, side, beta)
        assert abs(found[name].value - exact) < 4.5 * found[name].error


@pytest.mark.parametrize("kind", STEPPERS)
def test_branched_chains_of_each_kind_match_kaufman(kind):
    found = continued(Continuation(kind, 4, 40, branches=2))
    assert found.steps == 2 * 4 * 40
    assert abs(found["energy"].value - kaufman.energy(12, 12, MODEL.beta)) < 4.5 * (
        found["energy"].error
    )
    assert found["energy"].error < continued(None)["energy"].error / 3


def test_steps_that_cannot_move_the_first_observable_still_reach_the_error():
    """The heat bath never turns a cold lattice over."""
    model = Ising(lattice((12, 12)), 0.7, field=0.002)
    found = gpusw.estimate(model, error=0.01, observables="magnetisation", rng=1)
    assert found["magnetisation"].error < 0.0135


def test_models_without_plain_steps_use_independent_samples():
    found = gpusw.estimate(RandomCluster(lattice((5, 5)), 1.5, 0.5), error=0.002, rng=1)
    assert found.steps == 0
    assert 0.6 < found["bond_density"].error / 0.002 < 1.35


def test_the_pilot_uses_samples_of_its_own():
    model, seen = Ising(lattice((8, 8)), 0.01, coupling=-1, field=np.cos(np.arange(64))), []

    def mean(spins):
        seen.extend(map(bytes, spins))
        return spins.mean(axis=(1, 2))

    found = gpusw.estimate(model, error=0.05, observables=mean, rng=1)
    assert found.steps == 0
    pilots, run = seen[: -found.n], seen[-found.n :]
    assert pilots and set(pilots).isdisjoint(run)


@pytest.mark.parametrize("kind", [None, *STEPPERS])
def test_threads_batches_and_devices_change_no_bit(kind, monkeypatch):
    monkeypatch.setattr("gpusw.analysis.tally._MOST_IN_CHUNK", 16)
    going_on = kind and Continuation(kind, 2, 3, branches=2, parting_steps=1)
    names = ["binder", "energy", "cluster_count", "mean_spin"]
    expected = numbers(continued(going_on, threads=1, names=names))
    np.testing.assert_array_equal(numbers(continued(going_on, threads=3, names=names)), expected)
    np.testing.assert_array_equal(numbers(continued(going_on, OnCpuKernels(), 1, names)), expected)
    monkeypatch.setattr(cpu.Cpu, "batch_bytes", lambda self: 1)
    np.testing.assert_array_equal(numbers(continued(going_on, threads=1, names=names)), expected)


def test_long_runs_do_not_depend_on_the_batch_size(monkeypatch):
    model = Ising(lattice((3, 3)), 0.3)
    expected = numbers(gpusw.sample(model, 100_001, rng=1).estimates())
    np.testing.assert_array_equal(numbers(gpusw.estimate(model, 100_001, rng=1)), expected)
    monkeypatch.setattr(cpu.Cpu, "batch_bytes", lambda self: 1 << 21)
    np.testing.assert_array_equal(numbers(gpusw.estimate(model, 100_001, rng=1)), expected)


def test_memory_does_not_grow_with_n(monkeypatch):
    monkeypatch.setattr(cpu.Cpu, "batch_bytes", lambda self: 1 << 20)
    model, peaks = Ising(lattice((3, 3)), 0.3), []
    for n in (10, 100_000, 1_000_000):
        tracemalloc.start()
        gpusw.estimate(model, n, rng=1, device="cpu")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.2 * peaks[1]


@pytest.mark.parametrize("how", [{"n": 500}, {"error": 0.002}])
def test_progress_rises_to_the_total(how):
    calls = []
    found = gpusw.estimate(MODEL, rng=1, progress=lambda *call: calls.append(call), **how)
    assert calls == sorted(calls)
    assert calls[-1] == (found.n, found.n)


@pytest.mark.parametrize(
    ("model", "keywords", "message"),
    [
        (MODEL, {"n": None}, "either n"),
        (MODEL, {"error": 0.1}, "either n"),
        (MODEL, {"n": 0}, "at least 1"),
        (MODEL, {"n": 2.5}, "whole number"),
        (MODEL, {"n": None, "error": 0}, "above 0"),
        (MODEL, {"n": None, "error": np.nan}, "finite"),
        (MODEL, {"n": None, "error": 1e-300}, "would take"),
        (MODEL, {"observables": "heat"}, "unknown observable"),
        (MODEL, {"observables": []}, "empty"),
        (MODEL, {"observables": [3]}, "a name or a function"),
        (MODEL, {"observables": [lambda x: x, lambda x: -x]}, "one name"),
        (MODEL, {"observables": np.mean}, "for each of the 10 samples"),
        (MODEL, {"observables": lambda x: x * 1j}, "real numbers"),
        (MODEL, {"n": None, "error": 0.1, "observables": lambda x: x * np.nan}, "not finite"),
        (MODEL.graph, {}, "must be an Ising"),
        (Potts(MODEL.graph, 3, 1), {"observables": "magnetisation"}, "no signed"),
        (RandomCluster(MODEL.graph, 2, 0.5), {"observables": "energy"}, "needs spins"),
        (Ising(MODEL.graph, 1, field=1), {"observables": "correlation_length"}, "no field"),
        (Ising(gpusw.complete_graph(3), 1), {"observables": "axis_correlation"}, "periodic axis"),
        (Ising(gpusw.complete_graph(3), 1), {"observables": "winding"}, "periodic axes"),
        (Ising(lattice(5), 1), {"observables": "winding_both"}, "two periodic axes"),
        (Ising(lattice((30, 30)), 1), {"observables": "pair_correlation"}, "at most 512"),
    ],
)
def test_bad_arguments(model, keywords, message):
    with pytest.raises(gpusw.Error, match=message):
        gpusw.estimate(model, **{"n": 10, "rng": 1, **keywords})
