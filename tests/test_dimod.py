import itertools
import unittest

import dimod
import dimod.testing
import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import chisquare

import gpusw
from gpusw.dimod import ExactBoltzmannSampler, from_bqm

VARTYPES = ["SPIN", "BINARY"]


def frustrated(vartype):
    linear = {"z": 0.3, ("a", 1): -0.5, 2: 0.0, 0: 0.4}
    quadratic = {("z", 2): 0.7, (2, "z"): 0.2, ("z", ("a", 1)): -0.6, (2, ("a", 1)): -0.8}
    return dimod.BinaryQuadraticModel(linear, quadratic, 1.5, vartype)


def states_and_energies(bqm):
    states = np.array(list(itertools.product(sorted(bqm.vartype.value), repeat=len(bqm.variables))))
    return states, bqm.energies((states, list(bqm.variables)))


@dimod.testing.load_sampler_bqm_tests(ExactBoltzmannSampler)
class TestDimodsOwnChecks(unittest.TestCase):
    def test_api(self):
        dimod.testing.assert_sampler_api(ExactBoltzmannSampler())


@pytest.mark.parametrize("vartype", VARTYPES)
@pytest.mark.parametrize("make", [from_bqm, gpusw.Ising])
def test_a_model_keeps_the_bqms_energies(make, vartype):
    bqm = frustrated(vartype)
    states, energies = states_and_energies(bqm)
    model = make(bqm, 0.8)
    assert list(model.graph.labels) == list(bqm.variables)
    np.testing.assert_allclose(model.log_weight(states), -0.8 * (energies - bqm.offset), atol=1e-12)


@pytest.mark.parametrize("vartype", VARTYPES)
def test_samples_are_boltzmann(vartype):
    bqm = frustrated(vartype)
    states, energies = states_and_energies(bqm)
    sampleset = ExactBoltzmannSampler().sample(bqm, beta=0.8, num_reads=20_000, seed=1)
    drawn = sampleset.record.sample[:, [sampleset.variables.index(v) for v in bqm.variables]]
    counts = (drawn[:, None] == states).all(axis=2).sum(axis=0)
    assert chisquare(counts, 20_000 * softmax(-0.8 * energies)).pvalue > 1e-3
    assert chisquare(counts, 20_000 * softmax(-0.7 * energies)).pvalue < 1e-3


def test_the_reported_seed_replays_a_run():
    sampler, bqm = ExactBoltzmannSampler(), frustrated("SPIN")
    first = sampler.sample(bqm, num_reads=50)
    again = sampler.sample(bqm, num_reads=50, seed=first.info["seed"])
    np.testing.assert_array_equal(first.record.sample, again.record.sample)


def test_an_annealers_parameters_draw_a_warning():
    with pytest.warns(dimod.exceptions.SamplerUnknownArgWarning):
        ExactBoltzmannSampler().sample_ising({"a": 1}, {}, annealing_time=20)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: gpusw.Ising(frustrated("BINARY"), 1, values=(-1, 1)), "vartype"),
        (lambda: gpusw.Potts(frustrated("SPIN"), 2, 1), "linear terms"),
        (lambda: from_bqm(np.eye(2), 1), "not a dimod"),
        (lambda: from_bqm(dimod.BinaryQuadraticModel("SPIN"), 1), "no variables"),
        (lambda: from_bqm(dimod.BinaryQuadraticModel({0: np.nan}, {}, 0, "SPIN"), 1), "finite"),
        (lambda: ExactBoltzmannSampler().sample(frustrated("SPIN"), num_reads=0), "num_reads"),
    ],
)
def test_faults_are_named(make, message):
    with pytest.raises(gpusw.Error, match=message):
        make()
