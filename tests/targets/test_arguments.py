"""A kernel sees each argument as what it is, or the launch is refused."""

import importlib.util
from typing import NamedTuple

import numpy as np
import pytest
from stand_ins.devices import OnSimulator

from gpusw.arguments import to_host
from gpusw.kernels.primitives import WIDTH, Integers, barrier
from gpusw.targets.cpu import Cpu
from gpusw.targets.devices import target_for
from gpusw.targets.launch import Kernel, Launch, Space


class Scaling(NamedTuple):
    given: Integers
    factor: float
    scratch: Integers
    result: Integers


def reverse_and_scale(team, job, scaling):
    for index in range(team.thread, 3, WIDTH):
        scaling.scratch[index] = scaling.given[index] * scaling.factor
    barrier()
    for index in range(team.thread, 3, WIDTH):
        scaling.result[index] = scaling.scratch[2 - index]


def scaled(target, given, factor=-0.5, scratch=np.float64):
    with target.active():
        result = target.xp.zeros(3)
        scaling = Scaling(given, factor, Space(scratch, 3), result)
        target.run(Launch(Kernel(reverse_and_scale), (scaling,), 1, 32, 10))
        return to_host(result).tolist()


def test_floats_are_read_as_floats_and_integers_as_integers(device):
    target = target_for(device)
    assert scaled(target, np.array([1.5, -2.0, 1e300])) == [-5e299, 1.0, -0.75]
    assert scaled(target, np.array([1, -2, 3])) == [-1.5, 1.0, -0.5]


@pytest.mark.skipif(not importlib.util.find_spec("numba_cuda"), reason="needs the CUDA extra")
def test_floats_in_a_teams_shared_memory():
    assert scaled(OnSimulator(2), np.array([1.5, -2.0, 3.0])) == [-1.5, 1.0, -0.75]


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"given": np.ones(3, np.float32)}, "not float32"),
        ({"given": np.ones(3, np.uint8)}, "not uint8"),
        ({"given": np.ones(3, ">i8")}, "not >i8"),
        ({"given": np.ones(6)[::2]}, "contiguous"),
        ({"given": np.ones((3, 2)).T}, "contiguous"),
        ({"scratch": np.complex64}, "not complex64"),
        ({"factor": "2"}, "cannot take '2'"),
    ],
)
def test_what_would_be_misread_is_refused(fault, message):
    with pytest.raises(TypeError, match=message):
        scaled(Cpu(), **{"given": np.ones(3)} | fault)
