"""One standard error covers the exact value about 68% of the time, and claims no more."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracles import enumeration, observables
from scipy.stats import binom, binomtest, norm
from scipy.stats import t as student

import gpusw
from gpusw import Estimate, Ising, lattice
from gpusw.analysis.block_sums import RunningSums
from gpusw.analysis.estimates import allowance, jackknife
from gpusw.analysis.reweighting import jackknife_error

BETA = 0.36
MODEL = Ising(lattice((4, 4)), BETA)


@pytest.fixture(scope="module")
def exact():
    edges = enumeration.torus(4, 4)
    return observables.of_spins(enumeration.ising(16, edges, BETA), edges, BETA)


def is_honest(scores):
    return binomtest(int((np.abs(scores) < 1).sum()), len(scores), 0.683).pvalue > 1e-5


@pytest.mark.parametrize(
    "how", [{"n": 1500}, {"error": 0.005, "method": "swendsen-wang"}], ids=["n", "error"]
)
def test_coverage_of_means_and_derived_quantities(how, exact):
    runs = [gpusw.estimate(MODEL, rng=seed, **how) for seed in range(400)]
    assert np.mean([run.steps > 0 for run in runs]) == pytest.approx(int("error" in how), abs=0.05)
    for name in runs[0]:
        scores = np.array([(run[name].value - exact[name]) / run[name].error for run in runs])
        assert is_honest(scores), name
        assert abs(scores.mean()) * math.sqrt(len(runs)) < 4.5, name
        assert not is_honest(scores * 2) and not is_honest(scores / 2)
    if "error" in how:
        reached = np.array([run["abs_magnetisation"].error for run in runs]) / how["error"]
        assert 0.6 < np.median(reached) < 1
        assert np.mean(reached > 1.25) < 0.03


def test_the_jackknife_of_a_mean_is_the_usual_standard_error():
    values = np.random.default_rng(0).normal(size=50)
    found = jackknife(lambda mean: mean, [values], np.ones(50, np.int64))
    assert found.value == pytest.approx(values.mean())
    assert found.error == pytest.approx(values.std(ddof=1) / math.sqrt(50))


@pytest.mark.parametrize("function", [np.positive, np.reciprocal], ids=["mean", "ratio"])
@pytest.mark.parametrize("due", [1.5, 3, 6, 9, 14, 20, 40])
def test_a_value_that_rests_on_a_few_outliers_is_seldom_four_errors_off(due, function):
    n, chance = 200, 0.0
    for met in range(2, 100):
        found = jackknife(function, [1.0 * (np.arange(n) < met)], np.ones(n, np.int64))
        if abs(found.value - function(due / n)) > 4 * found.error:
            chance += binom.pmf(met, n, due / n)
    assert chance < 0.003


@given(st.lists(st.integers(-3, 9), min_size=1, max_size=20).filter(any))
def test_large_arrays_and_reweighted_curves_allow_for_outliers_alike(outliers):
    values, ones = np.pad(np.array(outliers, float), (0, 64 - len(outliers))), np.ones(64, np.int64)
    error = jackknife(np.positive, [values], ones).error
    running = RunningSums((1,))
    running.add(np.arange(64), ones, values[:, None])
    assert running.estimate(ones).error[0] == pytest.approx(error)
    replicas = np.append(values.mean(), (values.sum() - values) / 63)
    assert jackknife_error(replicas) == pytest.approx(error)


def test_a_large_offset_does_not_change_a_large_arrays_errors():
    values, ones = np.random.default_rng(0).normal(size=(100, 50)), np.ones(100, np.int64)
    running = RunningSums((50,))
    running.add(np.arange(100), ones, values + 1e7)
    assert running.estimate(ones).error == pytest.approx(values.std(axis=0, ddof=1) / 10, 1e-6)


def test_a_length_near_zero_gets_no_error_far_above_its_scatter():
    model = Ising(lattice((16, 16)), 0.2, coupling=-1)
    runs = [gpusw.estimate(model, 1000, observables="correlation_length", rng=k) for k in range(40)]
    lengths = [run["correlation_length"] for run in runs]
    scatter = np.std([length.value for length in lengths])
    assert np.nanquantile([length.error for length in lengths], 0.9) < 2.5 * scatter


def test_the_rivals_of_a_model_with_the_most_colours():
    found = gpusw.estimate(gpusw.Potts(lattice((4, 4)), 32768, 1.0), 100, rng=1)
    assert found["energy"].value == pytest.approx(0, abs=0.01)


def test_one_sample_has_no_error():
    names = ["energy", "binder", "specific_heat", "mean_spin", "correlation_length"]
    found = gpusw.estimate(MODEL, 1, observables=names, rng=1)
    assert all(np.isnan(estimate.error).all() for estimate in found.values())
    assert str(found["energy"]).endswith("± unknown")
    assert {str(found[name]) for name in ("binder", "specific_heat")} == {"unknown"}
    assert math.isnan(gpusw.estimate(MODEL, 1, rng=1)["susceptibility"].value)


@pytest.mark.parametrize("n", [3, 5, 12])
def test_two_errors_of_a_handful_of_samples_cover_the_exact_value(n, exact):
    samples, names = gpusw.sample(MODEL, 400 * n, rng=1), ["energy", "specific_heat"]
    runs = [samples[first : first + n].estimates(names) for first in range(0, len(samples), n)]
    energies, heats = (
        np.array([abs(run[name].value - exact[name]) / run[name].error for run in runs])
        for name in names
    )
    assert np.mean(energies > 2) < 0.08
    assert n > 5 or np.mean(allowance(n) * energies > 2) > 0.08
    assert np.isnan(heats).all() if n < 10 else np.mean(heats > 2) < 0.08


def test_the_allowance_is_students():
    covered = [student.cdf(2 * allowance(n), n - 1) for n in range(2, 30)]
    np.testing.assert_allclose(covered, norm.cdf(2), atol=0.004)


def test_uniform_samples_have_no_correlation_length():
    for model in (Ising(lattice((6, 6)), 9), Ising(lattice((6, 6)), 9, coupling=-1)):
        found = gpusw.estimate(model, 100, observables="correlation_length", rng=1)
        assert str(found["correlation_length"]) == "unknown"


@given(st.floats(-1e6, 1e6), st.integers(2, 1_000_000))
def test_equal_numbers_have_no_error_however_their_sums_round(value, n):
    counts = np.diff(np.arange(min(n, 1024) + 1) * n // min(n, 1024))
    assert math.isnan(jackknife(lambda mean: mean - value, [counts * value], counts).error)


def test_a_result_names_its_model():
    assert "Ising model on a ring of 64 sites" in str(gpusw.estimate(Ising(lattice(64), 1), 2))


@pytest.mark.parametrize("how", [{"n": 5000}, {"error": 0.01}], ids=["n", "error"])
def test_equal_samples_have_no_error(how):
    frozen = Ising(lattice((3, 3)), 10, coupling=0.7, field=3.3)
    found = gpusw.estimate(frozen, rng=1, **how)
    assert found["abs_magnetisation"].value == 1
    assert found["specific_heat"].value == found["susceptibility"].value == 0
    assert all(math.isnan(estimate.error) for estimate in found.values())


@pytest.mark.parametrize(
    ("value", "error", "text"),
    [
        (0.60123, 0.0061, "0.601 ± 0.006"),
        (0.60123, 0.0014, "0.6012 ± 0.0014"),
        (-0.0001, 0.05, "0.00 ± 0.05"),
        (1234.5, 56, "1234 ± 56"),
        (0.5, math.nan, "0.5 ± unknown"),
    ],
)
def test_a_value_is_shown_to_the_digits_of_its_error(value, error, text):
    assert str(Estimate(value, error)) == text
