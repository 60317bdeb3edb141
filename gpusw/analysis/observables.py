"""The quantities that can be estimated, each a function of the means of some columns."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpusw.analysis.batch import (
    Batch,
    Column,
    clusters_tell_correlations,
    is_symmetric,
    longest_periodic_axes,
)
from gpusw.analysis.estimates import ROUNDING, canonical
from gpusw.analysis.gauges import check_winding
from gpusw.arguments import one_of, to_host
from gpusw.errors import ArgumentError, ArgumentTypeError, TooLargeError
from gpusw.models import Ising, Model, RandomCluster

MAX_PAIR_NODES = 512
Function = Callable[[Any], Any]
#: Names and functions of a batch, or a mapping from names to either.
Wanted = str | Function | Iterable[str | Function] | Mapping[str, str | Function] | None


def _mean(model: Any, mean: Any) -> Any:
    return mean


def _fluctuation(model: Any, first: Any, second: Any) -> Any:
    variance = second - first**2
    return model.beta * model.graph.n_nodes * np.where(variance > ROUNDING * second, variance, 0)


def _specific_heat(model: Any, e: Any, e2: Any) -> Any:
    return model.beta * _fluctuation(model, e, e2)


def _binder(model: Any, m2: Any, m4: Any) -> Any:
    return 1 - m4 / (3 * m2**2)


def _correlation_length(model: Any, m2: Any, lowest_mode: Any) -> Any:
    side = model.graph.shape[longest_periodic_axes(model.graph)[0]]
    return np.sqrt(np.maximum(m2 / lowest_mode - 1, 0)) / (2 * math.sin(math.pi / side))


@dataclass(frozen=True)
class Observable:
    """A column is named by `Batch`, or is a user's function of a batch."""

    columns: tuple[str | Function, ...]
    #: Of the model and the columns' means.
    value: Callable[..., Any] = _mean


STANDARD = {
    "abs_magnetisation": Observable(("abs_m",)),
    "magnetisation": Observable(("m",)),
    "magnetisation_squared": Observable(("m2",)),
    "energy": Observable(("e",)),
    "susceptibility": Observable(("abs_m", "m2"), _fluctuation),
    "specific_heat": Observable(("e", "e2"), _specific_heat),
    "binder": Observable(("m2", "m4"), _binder),
}
OF_BONDS = {
    "bond_density": Observable(("open_share",)),
    "cluster_count": Observable(("n_clusters",)),
    "largest_cluster": Observable(("largest_share",)),
    "winding": Observable(("winds",)),
    "winding_both": Observable(("winds_both_ways",)),
}
#: Taken from clusters where the model allows, which lowers their variance.
CORRELATIONS = {
    "magnetisation_squared": Observable(("improved_m2",)),
    "pair_correlation": Observable(("pair_products",)),
    "bond_correlation": Observable(("bond_products",)),
    "axis_correlation": Observable(("axis_products",)),
    "correlation_length": Observable(("improved_m2", "lowest_mode"), _correlation_length),
}
NAMED = STANDARD | {"mean_spin": Observable(("site_values",))} | CORRELATIONS | OF_BONDS


def resolve(model: Model, wanted: Wanted) -> dict[str, Observable]:
    if wanted is None:
        if isinstance(model, RandomCluster):
            return dict(list(OF_BONDS.items())[:3])
        has_sign = isinstance(model, Ising)
        return {name: it for name, it in STANDARD.items() if has_sign or name != "magnetisation"}
    if isinstance(wanted, Mapping):
        items = list(wanted.items())
    else:
        many = isinstance(wanted, Iterable) and not isinstance(wanted, str)
        items = [(_name_of(item), item) for item in (wanted if many else [wanted])]  # type: ignore[union-attr]
    if not items:
        raise ArgumentError("observables is empty")
    if any(dict(items)[name] != item and callable(item) for name, item in items):
        raise ArgumentError("two functions have one name; give observables as a mapping")
    return {
        name: Observable((item,)) if callable(item) else _named(model, item) for name, item in items
    }


def are_standard(observables: Mapping[str, Observable]) -> bool:
    """Whether they need only each sample's energy and magnetisation, which cost little."""
    cheap = {column for it in STANDARD.values() for column in it.columns}
    return all(cheap.issuperset(it.columns) for it in observables.values())


def largest_size(model: Model, observables: Mapping[str, Observable]) -> int:
    """The most numbers that one of the named observables holds."""
    graph = model.graph
    sizes: dict[Any, int] = {
        "pair_products": graph.n_nodes**2,
        "bond_products": graph.n_edges,
        "site_values": graph.n_nodes * (1 if isinstance(model, Ising) else int(model.q)),
    }
    return max(sizes.get(column, 1) for it in observables.values() for column in it.columns)


def evaluate(batch: Batch, column: str | Function, on_device: bool) -> Column:
    if isinstance(column, str):
        return batch.column(column)
    is_spins = batch.spins is not None
    states = batch.spins.reshape(-1, *batch.graph.shape) if is_spins else batch.bonds
    # A copy, so that the function cannot alter the chains.
    values = np.asarray(to_host(column((states if on_device else to_host(states)).copy())))
    if values.shape[:1] != states.shape[:1] or values.dtype.kind not in "biuf":
        raise ArgumentError(
            f"the observable {_name_of(column)} must give real numbers for each of the "
            f"{len(states)} samples in a batch, but gave {values.dtype} of shape {values.shape}"
        )
    values = values.astype(np.float64)
    if not np.isfinite(values).all():
        raise ArgumentError(f"the observable {_name_of(column)} gave a value that is not finite")
    return values if values.ndim == 1 else lambda rows: values[rows].sum(axis=0)


def _name_of(item: Any) -> str:
    return canonical(item) if isinstance(item, str) else getattr(item, "__name__", repr(item))


def _named(model: Model, name: Any) -> Observable:
    if not isinstance(name, str):
        raise ArgumentTypeError(f"an observable is a name or a function of a batch, not {name!r}")
    name, graph = one_of("observable", canonical(name), NAMED), model.graph
    by_bonds = name in OF_BONDS or (name in CORRELATIONS and clusters_tell_correlations(model))
    if isinstance(model, RandomCluster) and not by_bonds:
        raise ArgumentError(f"{name} needs spins; this model has {', '.join(OF_BONDS)}")
    if name == "magnetisation" and not isinstance(model, Ising):
        raise ArgumentError("a Potts model has no signed magnetisation; use abs_magnetisation")
    if name in ("axis_correlation", "correlation_length") and not longest_periodic_axes(graph):
        raise ArgumentError(f"{name} needs a whole lattice with a periodic axis")
    if name == "correlation_length" and not is_symmetric(model):
        raise ArgumentError(
            "correlation_length needs a model in which no value is favoured: one with no field, "
            "clamp, fixed boundary or 0/1 values; use axis_correlation and mean_spin"
        )
    if name == "pair_correlation" and graph.n_nodes > MAX_PAIR_NODES:
        raise TooLargeError(
            f"pair_correlation takes at most {MAX_PAIR_NODES} nodes; use bond_correlation, "
            "axis_correlation or a function of your own"
        )
    if name.startswith("winding"):
        check_winding(graph, name)
    return NAMED[name]
