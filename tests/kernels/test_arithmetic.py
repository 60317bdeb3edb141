"""Philox, the integer logarithm and three-way logic, as the CPU compiles them."""

import math
import platform
from typing import NamedTuple

import llvmlite.binding as llvm
import numpy as np
import pytest
from oracles import chains

from gpusw.kernels.bond_randomness import pick
from gpusw.kernels.logarithm import LOG_BITS, fixed_log, log_table
from gpusw.kernels.primitives import Integers, lane_of, narrow, spread, spread_long
from gpusw.kernels.randomness import philox
from gpusw.methods.method import threshold_63, threshold_halves
from gpusw.targets import cpu_compiler
from gpusw.targets.cpu import Cpu, processor
from gpusw.targets.entry import place
from gpusw.targets.launch import Kernel, Launch


class InPlace(NamedTuple):
    key: int
    table: Integers
    items: Integers


def philox_in_place(team, job, data):
    items = data.items
    words = philox(data.key, spread(items[0]), spread(items[1]), spread(items[2]), spread(items[3]))
    for k in range(4):
        items[k] = lane_of(words[k], 0)


def logarithms_in_place(team, job, data):
    found = fixed_log(data.table, spread_long(data.items[job]), 63)
    data.items[job] = lane_of(narrow(found >> 32), 0) << 32 | lane_of(narrow(found), 0)


@pytest.mark.parametrize("lanes", [1, 8, 16])
@pytest.mark.parametrize(("counter", "key", "answer"), chains.KNOWN_ANSWERS)
def test_philox_gives_its_known_answers(lanes, counter, key, answer):
    data = InPlace(key, log_table(), np.array(counter))
    Cpu(1, lanes).run(Launch(Kernel(philox_in_place), (data,), 1, 1, 1))
    assert tuple(data.items) == answer == chains.philox(counter, key)


def pick_among_constants(team, job, data):
    data.items[0] = lane_of(pick(spread(0x0F0FFF00), spread(0x12345678), spread(0x6ABCDEF1)), 0)


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="it compiles for x86")
def test_avx512_reads_a_truth_table_as_it_is_written():
    """The compiler folds the instruction, so this needs no such processor."""
    processor()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    launch = Launch(
        Kernel(pick_among_constants), (InPlace(0, log_table(), np.zeros(1, int)),), 1, 1, 1
    )
    names = cpu_compiler.vocabulary(16, has_avx512=True)
    machine = target.create_target_machine("skylake-avx512", opt=3, jit=True)
    code = cpu_compiler.object_code(place(launch, 1, 16).variant, machine, names)
    assert (0x62B456F1).to_bytes(4, "little") in code


def test_logarithms_are_right_to_42_bits():
    random = np.random.default_rng(1)
    values = random.integers(1, 1 << 63, 100_000) >> random.integers(0, 62, 100_000) | 1
    values[:3] = 1, 1 << 62, (1 << 63) - 1
    data = InPlace(0, log_table(), values.copy())
    Cpu(1).run(Launch(Kernel(logarithms_in_place), (data,), len(values), 1, 1))
    exact = np.log(values.astype(np.longdouble) / 2**63)
    assert np.abs(data.items / np.longdouble(2**LOG_BITS) - exact).max() < 2**-42


@pytest.mark.parametrize("chance", [0, 1e-18, 1 / 3, math.nextafter(1, 0), 1])
def test_thresholds_keep_the_chance_even_at_its_ends(chance):
    high, low = threshold_halves(np.array(chance, float)).view(np.uint32).tolist()
    assert abs((high << 32 | low) - int(chance * 2**64)) <= 2048
    assert abs(int(threshold_63(np.array(chance, float))) - int(chance * 2**63)) <= 1024
