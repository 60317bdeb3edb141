import copy
import pickle

import numpy as np
import pytest

import gpusw
from gpusw import Ising, Potts, RandomCluster, lattice

GRAPH = lattice((3, 3))
MODELS = [
    Ising(GRAPH, 0.3, coupling=np.arange(18.0), field=np.arange(9.0), clamp={2: 1}),
    Ising(GRAPH, 0.1).with_beta(0.3),
    Potts(GRAPH, 3, 0.3, field=[0.1, 0, 0], clamp={2: 1}),
    RandomCluster(GRAPH, 1.5, np.linspace(0.1, 0.9, 18)),
    RandomCluster(GRAPH, 1.5, 0.1).with_p(0.4),
]
COPIES = [lambda model: model, copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))]


@pytest.mark.parametrize("copied", COPIES)
@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_no_part_of_a_model_can_be_changed(model, copied):
    model = copied(model)
    for name in [*vars(model), "clamp", "misspelt"]:
        with pytest.raises(gpusw.ImmutableError, match="with_"):
            setattr(model, name, 0.5)
        with pytest.raises(AttributeError):
            delattr(model, name)
    arrays = [value for value in vars(model).values() if isinstance(value, np.ndarray)]
    assert len(arrays) >= 2
    for array in arrays:
        with pytest.raises(ValueError, match="read-only"):
            array[...] = 0
    if not isinstance(model, RandomCluster):
        with pytest.raises(TypeError):
            model.clamp[0] = 1


def test_a_model_does_not_follow_its_arguments():
    field, clamp = np.ones(9), {2: 1}
    model = Ising(GRAPH, 0.3, field=field, clamp=clamp)
    field[0], clamp[3] = 5, -1
    assert model.field[0] == 1
    assert model.clamp == {2: 1}


def test_with_beta_leaves_a_used_model_alone():
    model = Ising(GRAPH, 0.1)
    before = gpusw.sample(model, 50, rng=1).spins
    colder = gpusw.sample(model.with_beta(0.9), 50, rng=1).spins
    np.testing.assert_array_equal(colder, gpusw.sample(Ising(GRAPH, 0.9), 50, rng=1).spins)
    np.testing.assert_array_equal(before, gpusw.sample(model, 50, rng=1).spins)


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_a_pickled_model_gives_the_same_samples(model):
    mine, theirs = (gpusw.sample(it, 20, rng=1) for it in (model, COPIES[2](model)))
    np.testing.assert_array_equal(mine, theirs)


def test_a_uniform_model_pickles_as_little_more_than_its_graph():
    model = Potts(lattice((64, 64)), 100, 0.1, field=np.arange(100))
    assert len(pickle.dumps(model)) < len(pickle.dumps(model.graph)) + 5000
