"""What tells one model from another when keys are made, so that they share no randomness."""

import functools
import hashlib

import numpy as np
from numpy.typing import NDArray

from gpusw.graphs.graph import Graph
from gpusw.models.forms import Floats, MemberForms, unrepeated

Hashes = NDArray[np.uint64]
#: A tiny model's terms are rounded to about so many bits. A larger one's are rounded more, so that
#: it stays unlikely for any of them to lie so near a step that its last bit matters.
_BITS = 36
_LARGEST_TERM = 1e300
#: Arbitrary odd numbers, for the couplings, the fields and the clamps.
_WEIGHTS = np.array([0xA0761D6478BD642F, 0xE7037ED1A0B428DB, 0x8EBC6AF09C88C6E3], np.uint64)


def fingerprints(forms: MemberForms) -> Hashes:
    """For each member, a hash of its graph and its own terms, less their last bits."""
    graph = forms.graph
    steps = 2.0 ** (_BITS - (graph.n_nodes + graph.n_edges).bit_length() // 2)
    shared = hashlib.sha256(graph.derived(_graph_digest) + repr(float(forms.q)).encode()).digest()
    hashes = np.full(forms.count, int.from_bytes(shared[:8]), np.uint64)
    kinds: list[np.ndarray] = [forms.couplings, forms.fields, forms.held + 1]
    for weight, terms in zip(_WEIGHTS, kinds, strict=True):
        if np.count_nonzero(distinct := unrepeated(terms)):
            hashes += weight * _row_hashes(_rounded(distinct, steps))
    return hashes


def mixed(values: Hashes) -> Hashes:
    """The finaliser of SplitMix64 (Steele, Lea and Flood, 2014), which is one to one."""
    values = values + np.uint64(0x9E3779B97F4A7C15)
    values = (values ^ (values >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ (values >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return values ^ (values >> np.uint64(31))


def _rounded(terms: Floats, steps: float) -> Hashes:
    """Small terms to a fixed step, and large ones to a fixed share of themselves."""
    if terms.dtype.kind == "f":
        terms = np.rint(np.arcsinh(np.minimum(terms, _LARGEST_TERM)) * steps)
    return terms.astype(np.int64).view(np.uint64)


def _row_hashes(values: Hashes) -> Hashes:
    """Linear in each axis, such that equal values along it hash as one of them does alone."""
    while values.ndim > 1:
        first = values[..., 0]
        if (length := values.shape[-1]) > 1:
            first = first + (values - values[..., :1]) @ _place_weights(values.ndim, length)
        values = first
    return values


@functools.lru_cache(8)
def _place_weights(axis: int, length: int) -> Hashes:
    return mixed(np.arange(length, dtype=np.uint64) + np.uint64(axis << 60)) | np.uint64(1)


def _graph_digest(graph: Graph) -> bytes:
    digest = hashlib.sha256(f"{graph.n_nodes}".encode())
    digest.update(np.ascontiguousarray(graph.edges, "<i4").ravel().data)
    return digest.digest()
