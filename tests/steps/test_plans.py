"""Where exact samples are dear a run takes few, and its errors still cover the truth."""

import dataclasses

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from oracles import enumeration, kaufman

import gpusw
from gpusw import Ising, lattice
from gpusw.sampling.sampler import Sampler
from gpusw.steps.costs import COSTS
from gpusw.steps.routes import ExactPrices, Route, chain_worth

#: As on a large critical lattice.
DEAR = Route("multi-cluster", 1, 5, 2e4, 512, ExactPrices(1.2e7, 2e6, 8e8), is_predictable=True)


@pytest.fixture
def few_chains(monkeypatch):
    """A small model then gets the shortest run that a large one could."""
    monkeypatch.setattr("gpusw.steps.routes.COSTS", COSTS._replace(forecast_unit=100))
    monkeypatch.setattr("gpusw.steps.routes._SHARE_WITH_FEWER", np.inf)
    monkeypatch.setattr("gpusw.steps.planning._UNNOTICED_NANOSECONDS", 0)


def coverage(model, exact, seeds):
    """For each observable, the share of runs that are within two errors."""
    runs = [
        gpusw.estimate(model, error=0.1, observables=list(exact), rng=seed, threads=1)
        for seed in range(seeds)
    ]
    assert {run.chains for run in runs} == {32}
    found = np.array([[(it.value, it.error) for it in run.values()] for run in runs])
    return (abs(found[..., 0] - list(exact.values())) < 2 * found[..., 1]).mean(axis=0)


def kaufman_lattice(beta):
    names = ("energy", "specific_heat")
    exact = {name: getattr(kaufman, name)(12, 12, beta) for name in names}
    return Ising(lattice((12, 12)), beta), exact


def lattice_with_a_rare_phase():
    """One sample in 600 points down."""
    law = enumeration.ising(16, enumeration.torus(4, 4), 0.8, field=0.25)
    exact = {"magnetisation": law.chances @ law.states.mean(axis=1)}
    return Ising(lattice((4, 4)), 0.8, field=0.25), exact


@pytest.mark.parametrize("beta", [kaufman.CRITICAL, 0.7, 1.3])
def test_few_chains_cover_kaufmans_values(beta, few_chains):
    """At the lowest temperature, one state in 200 has a spin out of line."""
    assert coverage(*kaufman_lattice(beta), seeds=120).min() > 0.9


def test_few_chains_allow_for_a_rare_phase(few_chains):
    assert coverage(*lattice_with_a_rare_phase(), seeds=40).min() > 0.85


def test_chains_that_shared_their_start_would_not_cover(few_chains, monkeypatch):
    draw = Sampler.draw
    monkeypatch.setattr(Sampler, "draw", lambda self, _, n, *__: draw(self, 0, 1).repeat(n, axis=0))
    assert coverage(*kaufman_lattice(kaufman.CRITICAL), seeds=60).min() < 0.8


def test_few_chains_are_only_for_dear_starts_and_models_that_hide_no_slow_phase():
    assert DEAR.cheapest(3000, 0.6).n == 32
    assert DEAR.cheapest(300_000, 0.6).n >= 100
    assert dataclasses.replace(DEAR, is_predictable=False).cheapest(3000, 0.6).n >= 100


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.floats(1, 1e7), st.floats(0, 0.99), st.floats(0, 1e6), st.sampled_from([1, 32, 512]))
def test_a_plan_is_worth_what_was_asked(independent, correlation, draws, together):
    plan = dataclasses.replace(DEAR, together=together).cheapest(independent, correlation, draws)
    _, _, rounds, branches, _, parting, shares_start = dataclasses.astuple(plan.continuation)
    assert plan.n * chain_worth(rounds, branches, correlation, parting) >= 0.999 * independent
    assert plan.draws >= 0.999 * max(draws, 100 if plan.n >= 100 else 1024)
    assert plan.n >= 32 and not shares_start


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.integers(1, 12), st.integers(1, 16), st.floats(0, 0.99), st.integers(0, 5))
def test_parted_branches_are_worth_what_their_covariances_say(
    rounds, branches, correlation, parting
):
    branch, time = np.divmod(np.arange(branches * rounds), rounds)
    along, through_start = abs(time[:, None] - time), time[:, None] + time + 2 * (1 + parting)
    covariances = correlation ** np.where(branch[:, None] == branch, along, through_start)
    worth = chain_worth(rounds, branches, correlation, parting)
    assert worth == pytest.approx(1 / covariances.mean())
