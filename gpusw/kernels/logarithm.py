"""Logarithms in integers, so that every device rounds alike."""

import functools

import numpy as np
from numpy.typing import NDArray

from gpusw.kernels.primitives import Integers, Long, gather, leading_zeros

#: Results are in units of 2^-LOG_BITS, and right to 2^-42.
LOG_BITS = 50
LN_2 = 780414346020670


@functools.cache
def log_table() -> NDArray[np.int64]:
    """For each 1/1024 of [1, 2): a 12-bit inverse c in the low 13 bits, and -ln c above them."""
    inverses = np.rint(4096 / (1 + (np.arange(1024) + 0.5) / 1024)).astype(np.int64)
    # Rounded well short of a float's precision, where maths libraries could differ.
    logs = np.rint(-np.log(inverses / 4096) * 2.0**44).astype(np.int64)
    return logs << LOG_BITS - 44 + 13 | inverses


def fixed_log(table: Integers, value: Long, point: int) -> Long:
    """ln(value / 2^point), for a value above 0."""
    zeros = leading_zeros(value)
    mantissa = value << zeros - 1 >> 12
    entry = gather(table, mantissa >> 40 & 1023)
    rest = mantissa * (entry & 8191) - (1 << 62)
    short = rest >> 22
    square = short * short >> 30
    third_of_cube = (square * short >> 40) * 21845 >> 16
    series = (rest >> 12) - (square >> 1) + third_of_cube
    return (entry >> 13) + series - (zeros - (63 - point)) * LN_2
