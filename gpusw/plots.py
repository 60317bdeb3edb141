"""Pictures. Each function draws on the caller's axes, or on new ones, and returns the figure."""

import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gpusw.analysis.batch import Batch
from gpusw.analysis.estimates import canonical
from gpusw.analysis.gauges import ClusterGauge
from gpusw.api.samples import Samples
from gpusw.arguments import import_extra, one_of, to_host
from gpusw.errors import ArgumentError
from gpusw.files import replacing
from gpusw.graphs.graph import Graph
from gpusw.models import Ising, SpinModel
from gpusw.sampling.choice import closeness_to_critical
from gpusw.targets.cpu import Cpu

FORMATS = ("png", "pdf", "svg", "jpg")
_TWO_COLOURS = ("#f3e9d2", "#1d3557")
_MAX_DRAWN_NODES = 500
_TITLES = {"abs_magnetisation": "⟨|m|⟩", "binder": "Binder cumulant", "energy": "energy per site"}


def configuration(samples: Samples, index: int = 0, *, ax: Any = None) -> Any:
    """One sample's spins. Of a lattice with more than two axes, the first plane."""
    if not isinstance(samples.model, SpinModel):
        return clusters(samples, index, ax=ax)
    model = samples.model
    colours = model.colours(to_host(samples.spins[index]), "spins").ravel()
    palette = _colour_map("tab10" if model.q <= 10 else "turbo")
    table = palette(np.arange(model.q) if model.q <= 10 else np.linspace(0, 1, model.q))
    if model.q == 2:
        table = import_extra("matplotlib.colors", "plot").to_rgba_array(_TWO_COLOURS)
    return _paint(_axes(ax, (5, 5)), model.graph, table[colours], f"sample {samples.start + index}")


def clusters(samples: Samples, index: int = 0, *, ax: Any = None) -> Any:
    """One sample's clusters of open bonds: the largest is dark, and single sites are white."""
    if samples.bonds is None:
        raise ArgumentError("a picture of clusters needs bonds; sample with bonds=True")
    graph, bonds = samples.model.graph, np.ascontiguousarray(to_host(samples.bonds[index]))
    labels = graph.derived(ClusterGauge).labels(Cpu(1), bonds[None])[0]
    sizes = np.bincount(labels)[labels]
    colours = _colour_map("turbo")(0.1 + 0.85 * (labels * (math.sqrt(5) - 1) / 2 % 1))
    colours[sizes == sizes.max()] = (0.11, 0.21, 0.34, 1)
    colours[sizes == 1] = 1
    return _paint(_axes(ax, (5, 5)), graph, colours, f"clusters of sample {samples.start + index}")


def magnetisation_histogram(samples: Samples, *, ax: Any = None) -> Any:
    """The distribution of m; for a Potts model, of |m|."""
    model = samples.model
    if not isinstance(model, SpinModel):
        raise ArgumentError("a histogram of m needs spins")
    spins = np.ascontiguousarray(to_host(samples.array(flat=True)))
    signed = isinstance(model, Ising)
    values = Batch(model, Cpu(), spins, None).scalars["m" if signed else "abs_m"]
    bins: Any = "sqrt" if len(values) < 3600 else 60
    if isinstance(model, Ising):
        # Each bin takes equally many of the values that m can have.
        step = (1 - model.values[0]) / model.graph.n_nodes
        width = step * math.ceil((np.ptp(values) / step + 1) / min(math.sqrt(len(values)), 60))
        bins = np.arange(values.min() - step / 2, values.max() + width, width)
    ax = _axes(ax, (5, 4))
    ax.hist(values, bins, density=True, color=_TWO_COLOURS[1])
    ax.set(xlabel="m" if signed else "|m|", ylabel="density", title=f"{len(values):,} samples")
    return ax.figure


def overview(samples: Samples) -> Any:
    """The first sample, its clusters if there are bonds, and the histogram of m."""
    graph, panels = samples.model.graph, list[Any]()
    if samples.spins is None or graph.geometry or graph.n_nodes <= _MAX_DRAWN_NODES:
        panels += [configuration] * (samples.spins is not None)
        panels += [clusters] * (samples.bonds is not None)
    if samples.spins is not None and (len(samples) > 1 or not panels):
        panels.append(magnetisation_histogram)
    figure = _figure((5 * len(panels), 5))
    for panel, ax in zip(panels, figure.subplots(1, len(panels), squeeze=False)[0], strict=True):
        panel(samples, ax=ax)
    return figure


def scan(table: Any, observables: Sequence[str] | None = None, *, axes: Any = None) -> Any:
    """Points with error bars, reweighted curves, and Onsager's exact curves where they apply."""
    drawable = [
        name
        for name in table.columns
        if f"{name}_error" in table.columns and table[name].dtype != object
    ]
    main = [
        name
        for name in ("abs_magnetisation", "energy", "susceptibility", "binder")
        if name in drawable
    ]
    names = [
        one_of("observable", canonical(name), drawable) for name in observables or main or drawable
    ]
    if axes is None:
        columns = min(2, len(names))
        rows = -(-len(names) // columns)
        figure = _figure((5 * columns, 3.6 * rows))
        axes = [figure.add_subplot(rows, columns, k + 1) for k in range(len(names))]
    x, series = "beta" if "beta" in table else "p", getattr(table, "series", [])
    for k, (label, points) in enumerate(table.groupby("graph", sort=False)):
        curves = series[k].curves(series[k].grid()) if series else {}
        for name, ax in zip(names, np.ravel(axes), strict=False):
            style = {"color": f"C{k}", "linewidth": 1}
            errors = points[f"{name}_error"]
            ax.errorbar(points[x], points[name], errors, fmt="o", ms=3, label=label, **style)
            if name in curves:
                ax.plot(series[k].grid(), curves[name], **style)
    for name, ax in zip(names, np.ravel(axes), strict=False):
        if series and name in ("abs_magnetisation", "energy"):
            _draw_onsager(ax, name, series[0].model, series[0].grid())
        ax.set(xlabel="β" if x == "beta" else x, ylabel=_TITLES.get(name, name.replace("_", " ")))
    np.ravel(axes)[0].legend()
    return np.ravel(axes)[0].figure


def coupling_times(times: ArrayLike, *, ax: Any = None) -> Any:
    """The share of runs that have not coalesced after each number of sweeps."""
    ordered, ax = np.sort(times), _axes(ax, (5, 4))
    sweeps = np.append(0, np.unique(ordered))
    waiting = 1 - np.searchsorted(ordered, sweeps, "right") / len(ordered)
    ax.step(sweeps, waiting, where="post", color=_TWO_COLOURS[1])
    ax.set(xlabel="sweeps", ylabel="share not coalesced", title=f"{len(ordered):,} runs")
    ax.set(yscale="log", ylim=(0.5 / len(ordered), 1.3))
    return ax.figure


def trajectories(paths: ArrayLike, *, ax: Any = None) -> Any:
    """The result of `monotone_paths`, with the first and the last chain in bold."""
    values, ax = np.asarray(to_host(paths)), _axes(ax, (7, 3))
    values = values.reshape(*values.shape[:2], -1).mean(axis=2)
    times = np.arange(1 - len(values), 1)
    ax.plot(times, values, color="0.6", linewidth=1)
    ax.plot(times, values[:, [0, -1]], color=_TWO_COLOURS[1], linewidth=2.5)
    ax.set(xlabel="time", ylabel="state")
    return ax.figure


def check_path(path: str | os.PathLike[str]) -> str:
    """The format of a picture at this path, once it is known that it can be drawn."""
    import_extra("matplotlib", "plot")
    return one_of("picture format", Path(path).suffix[1:].lower(), FORMATS)


def save(figure: Any, path: str | os.PathLike[str], dpi: int = 150) -> None:
    """Write a figure, whole or not at all."""
    kind = check_path(path)
    with replacing(path) as file:
        figure.savefig(file, format=kind, dpi=dpi)


def _figure(size: tuple[float, float]) -> Any:
    return import_extra("matplotlib.figure", "plot").Figure(size, layout="constrained")


def _axes(ax: Any, size: tuple[float, float]) -> Any:
    return _figure(size).add_subplot() if ax is None else ax


def _colour_map(name: str) -> Any:
    return import_extra("matplotlib", "plot").colormaps[name]


def _paint(ax: Any, graph: Graph, colours: np.ndarray, title: str) -> Any:
    geometry = graph.geometry
    if geometry is not None:
        image = np.zeros((*geometry.shape, 4))
        image[... if geometry.mask is None else geometry.mask] = colours.reshape(*graph.shape, 4)
        if geometry.kind == "honeycomb" or image.ndim == 2:
            image = image.reshape(geometry.shape[0] if image.ndim > 2 else 1, -1, 4)
        ax.imshow(image[(0,) * (image.ndim - 3)], aspect="equal" if len(image) > 1 else "auto")
    elif graph.n_nodes <= _MAX_DRAWN_NODES:
        import networkx as nx

        network = nx.empty_graph(graph.n_nodes)
        network.add_edges_from(graph.edges.tolist())
        style = {"node_size": 80, "edge_color": "0.8", "edgecolors": "0.3", "with_labels": False}
        nx.draw_networkx(
            network, nx.spring_layout(network, seed=0), ax=ax, node_color=colours, **style
        )
    else:
        raise ArgumentError(
            f"only lattices, and graphs of up to {_MAX_DRAWN_NODES} nodes, are drawn"
        )
    ax.set(xticks=[], yticks=[], title=title)
    return ax.figure


def _draw_onsager(ax: Any, name: str, model: SpinModel, betas: np.ndarray) -> None:
    """For the zero-field Ising ferromagnet on the infinite square lattice."""
    from scipy.special import ellipk

    geometry = model.graph.geometry
    if not isinstance(model, Ising) or closeness_to_critical(model.unit_form()[0]) is None:
        return
    if geometry is None or geometry.kind != "hypercubic" or len(geometry.sides) != 2:
        return
    coupling = float(model.couplings[0])
    betas = np.linspace(max(betas[0], 1e-6), betas[-1], 2000)
    twice = np.minimum(2 * betas * coupling, 100)
    if name == "energy":
        modulus = np.minimum(2 * np.tanh(twice) / np.cosh(twice), 1 - 1e-15)
        elliptic = 2 / np.pi * (2 * np.tanh(twice) ** 2 - 1) * ellipk(modulus**2)
        exact = -coupling / np.tanh(twice) * (1 + elliptic)
    else:
        exact = np.maximum(1 - np.sinh(twice) ** -4, 0) ** 0.125
    ax.plot(betas, exact, "k--", linewidth=1, label="infinite lattice")
