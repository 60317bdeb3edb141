import numpy as np
import pytest
from oracles import enumeration
from stand_ins.devices import OnCpuKernels

import gpusw
from gpusw import monotone_cftp, monotone_paths
from gpusw.api import monotone
from gpusw.sampling.driver import Schedule


def ladder(states, u):
    return np.clip(states + np.where(u < 0.5, -1, 1), 0, 4)


def p_uniform(samples):
    return enumeration.chi_square(np.bincount(samples, minlength=5), np.full(5, 0.2))[2]


def test_the_ladder_walk_is_uniform():
    assert p_uniform(monotone_cftp(ladder, 0, 4, 30_000, rng=1)) > 1e-6


def test_stopping_forwards_is_caught(monkeypatch):
    run = monotone._Chain.run

    def stop_on_meeting(self, key, units, sweeps, states):
        kept = states
        for states in run(self, key, units, sweeps, kept):
            yield (kept := np.where(kept[0] == kept[1], kept, states) if len(kept) == 3 else states)

    monkeypatch.setattr(monotone._Chain, "run", stop_on_meeting)
    assert p_uniform(monotone_cftp(ladder, 0, 4, 500, rng=1)) < 1e-6


def doubling_from_one(monkeypatch):
    monkeypatch.setattr(monotone, "Schedule", lambda guess: Schedule(1, learns=False))


def test_fresh_randomness_at_each_restart_is_caught(monkeypatch):
    run = monotone._Chain.run
    doubling_from_one(monkeypatch)
    monkeypatch.setattr(
        monotone._Chain,
        "run",
        lambda self, key, units, sweeps, states: run(self, key ^ sweeps, units, sweeps, states),
    )
    assert p_uniform(monotone_cftp(ladder, 0, 4, 3000, rng=1)) < 1e-6


def test_dropping_runs_at_a_cap_is_caught_and_is_never_done():
    paths = [monotone_paths(ladder, [0, 4], 8, rng=seed)[-1] for seed in range(3000)]
    assert p_uniform([low for low, high in paths if low == high]) < 1e-6
    with pytest.raises(gpusw.NotCoalescedError, match="keep seed 1"):
        monotone_cftp(ladder, 0, 4, 100, rng=1, max_sweeps=8)


def test_a_sample_depends_on_neither_n_nor_the_start_times(monkeypatch):
    many = monotone_cftp(ladder, 0, 4, 3000, rng=1)
    doubling_from_one(monkeypatch)
    np.testing.assert_array_equal(monotone_cftp(ladder, 0, 4, 70, rng=1), many[:70])
    assert monotone_cftp(ladder, 0, 4, 0, rng=1).shape == (0,)


def test_paths_are_squeezed_onto_the_first_sample():
    for seed in range(5):
        paths = monotone_paths(ladder, range(5), 200, rng=seed)
        assert paths[0].tolist() == [0, 1, 2, 3, 4]
        assert (np.diff(paths, axis=1) >= 0).all()
        assert (paths[-1] == monotone_cftp(ladder, 0, 4, 1, rng=seed)).all()


def test_array_states_with_several_uniforms():
    fields = [0.5, -0.5]

    def heat_bath(spins, u):
        for site, field in enumerate(fields):
            chance = 1 / (1 + np.exp(-2 * (field + spins[:, 1 - site])))
            spins[:, site] = np.where(u[:, site] < chance, 1, -1)
        u[...] = 0  # which must harm nothing
        return spins

    samples = monotone_cftp(heat_bath, [-1, -1], [1, 1], 30_000, rng=1, uniforms=2)
    assert enumeration.ising(2, [(0, 1)], 1, field=fields).p_value(samples) > 1e-6


def test_real_states_from_whole_bounds_are_not_rounded():
    samples = monotone_cftp(lambda states, u: u, 0, 1, 5000, rng=1)
    counts = np.histogram(samples, 10, (0, 1))[0]
    assert enumeration.chi_square(counts, np.full(10, 0.1))[2] > 1e-6


def test_device_arrays_stay_on_their_device(monkeypatch):
    device, expected = OnCpuKernels(), monotone_cftp(ladder, 0, 4, 50, rng=1)
    monkeypatch.setattr(monotone, "target_for", lambda name, threads: device)
    ends = map(device.xp.asarray, (0, 4))
    np.testing.assert_array_equal(monotone_cftp(ladder, *ends, 50, rng=1).get(), expected)


def folded(states, u):
    """It joins the two ends at once, and leaves the middle elsewhere."""
    return np.where(states % 4 == 0, np.where(u < 0.5, 0, 2), np.where(u < 0.5, 4, 1))


@pytest.mark.parametrize(
    ("update", "bottom", "top"), [(folded, 0, 4), (ladder, 1, 3), (ladder, 2, 2)]
)
def test_a_broken_promise_is_refused(update, bottom, top):
    with pytest.raises(gpusw.ArgumentError, match="not monotone"):
        monotone_cftp(update, bottom, top, 100, rng=1)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: monotone_cftp(None, 0, 4, 5), "function"),
        (lambda: monotone_cftp(ladder, 0, [4, 4], 5), "one shape"),
        (lambda: monotone_cftp(ladder, [], [], 5), "empty"),
        (lambda: monotone_cftp(ladder, "a", "b", 5), "real numbers"),
        (lambda: monotone_cftp(ladder, 0, 4, -5), "at least"),
        (lambda: monotone_cftp(ladder, 0, 4, 5, uniforms=0), "at least 1"),
        (lambda: monotone_cftp(lambda states, u: None, 0, 4, 5), "must return"),
        (lambda: monotone_cftp(lambda states, u: u * np.nan, 0, 4, 5), "NaN"),
        (lambda: monotone_cftp(lambda states, u: states, 0, 4, 5, max_sweeps=50), "not coalesced"),
        (lambda: monotone_paths(ladder, 3, 5), "list of states"),
        (lambda: monotone_paths(ladder, [], 5), "empty"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(gpusw.Error, match=message):
        call()
