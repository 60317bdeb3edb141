"""Rivals: states that stand in for the phases that a run may have missed.

A phase of weight 3/N is absent from one run of N draws in twenty. No jackknife then knows of it,
yet it moves a mean by 3/N of the gap between the phases. Measuring a state of each phase tells that
gap for any observable, a user's too. Rivals widen errors and lengthen runs, but enter no mean.
"""

import math
import weakref
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpusw.graphs.adjacency import adjacency
from gpusw.graphs.geometry import Geometry
from gpusw.kernels.cluster_steps import Steps
from gpusw.kernels.quench import NOISE_LEVELS, Landscape, Proposals, quench_rows
from gpusw.kernels.randomness import padded
from gpusw.kernels.run import Rows
from gpusw.methods.method import PILOT_KEY, Correction, opening_probability
from gpusw.models import Model, RandomCluster
from gpusw.models.critical import known_critical_coupling
from gpusw.models.forms import Floats, PottsForm
from gpusw.models.reductions import Problem
from gpusw.sampling.choice import prepared
from gpusw.steps import phases
from gpusw.steps.steppers import ClusterStepper
from gpusw.targets.cpu import Cpu
from gpusw.targets.launch import Kernel, Launch, Space

#: A phase may be absent from N draws if its weight is this many in N.
UNSEEN_COUNT = 3
#: A lighter phase is ignored.
_NEGLIGIBLE_WEIGHT = 1e-9
#: Fields that pull this hard in all leave the other colours' phases negligible.
_DECISIVE_PULL = 200
#: One state tells a phase's loss of log weight only roughly, so this share of it is counted.
_TRUSTED_FIELD_LOSS = 0.75
#: A domain wall's entropy repays much of its energy; and so many standard deviations of a state's
#: energy may be noise.
_TRUSTED_WALL_LOSS, _THERMAL_NOISE = 0.25, 4
_MOST_COLOURS, _RANDOM_STARTS = 8, 8
#: On so few sites, a rare phase need not outlast a quench.
_MOST_SITES_WITHOUT_BARRIERS = 64
#: On more sites, quenches from disorder take longer than a short run does.
_MOST_SITES_FOR_EVERY_START = 256
#: A change of one site is rare if it loses this much log weight.
_RARE_LOSS = 2
_LARGEST_DROPLET = 3
#: Each site of a droplet stands for so many droplets of other shapes; and outside a ferromagnet,
#: for those of other ground states too.
_ALIKE, _ALIKE_IF_FRUSTRATED = 3, 30
#: In three dimensions, a wall's tension vanishes with this power of the distance to the transition.
_TENSION_EXPONENT = 1.26
_QUENCH_SWEEPS, _SETTLING_STEPS_PER_COLOUR = 64, 16
#: A quench's log weights are in units of one over this, and at most this large.
_QUENCH_UNITS, _LARGEST_LOG_WEIGHT = 1 << 16, 1e6

Colours = NDArray[np.int16]


class Rivals(NamedTuple):
    #: A row of spins for each, in the model's values; for a random-cluster model, of bonds.
    states: NDArray[np.integer]
    #: The most weight that the model allows each one's phase.
    most_weights: Floats
    #: Which are only where a short quench ended, and so may stand for no phase.
    may_be_trapped: NDArray[np.bool_]


class _Candidate(NamedTuple):
    colours: Colours
    most_weight: float
    may_be_trapped: bool = False


class Reach(NamedTuple):
    """How far the rivals' phases could move one observable, or its worst entry."""

    #: For each: the shift for a unit of its weight, and the most weight that it may have.
    pulls: list[tuple[float, float]]

    def unseen_error(self, draws: float) -> float:
        """The standard error that a phase absent from so many draws would have brought to them."""
        errors = (gap * math.sqrt(unseen_weight(most, draws) / draws) for gap, most in self.pulls)
        return max(errors, default=0)

    def draws_for(self, error: float) -> float:
        """A phase that is absent from so many draws shifts the mean by at most ``error``."""
        gaps = (gap for gap, most_weight in self.pulls if gap * most_weight > error)
        return UNSEEN_COUNT * max(gaps, default=0) / error


def unseen_weight(most_weight: Floats | float, draws: float) -> Floats:
    """The most that a phase may weigh, and yet be absent from so many draws."""
    return np.minimum(most_weight, UNSEEN_COUNT / (draws + UNSEEN_COUNT))


_found: weakref.WeakKeyDictionary[Model, dict[bool, Rivals | None]] = weakref.WeakKeyDictionary()


def rivals_of(model: Model, thorough: bool) -> Rivals | None:
    """None where the model rules out a rare phase. They depend on the model alone.

    They are a ferromagnet's ordered phases, its disordered one, and a lattice cut into two domains;
    whatever holds single-site moves, such as valleys or communities that disagree; and a frozen
    state's lowest excitations. On a large graph only a ``thorough`` search makes every quench.
    """
    found = _found.setdefault(model, {})
    if thorough not in found:
        if isinstance(model, RandomCluster):
            found[thorough] = _free_and_wired(model) if thorough else None
        else:
            found[thorough] = _spin_rivals(prepared(model).problem, thorough)
    return found[thorough]


def _spin_rivals(problem: Problem, thorough: bool) -> Rivals | None:
    if phases.has_one_phase(problem):
        return None
    is_plain, candidates = phases.has_plain_phases(problem), list[_Candidate]()
    if phases.clusters_of(problem) is not None:
        candidates += _settled(problem, may_be_disordered=problem.q > 2 and not is_plain)
        candidates += _droplets(problem, _ground_state(problem), _ALIKE)
        candidates += _two_domains(problem)
    if not is_plain and (starts := _quench_starts(problem, thorough)):
        quenched = _quenched(problem, np.array(starts))
        # A thorough search sizes a run, so there are no samples yet by which to tell a trap.
        candidates += [it._replace(may_be_trapped=not thorough) for it in quenched]
    kept = [it for it in candidates if it.most_weight > _NEGLIGIBLE_WEIGHT]
    if not kept:
        return None
    colours, weights, may_be_trapped = map(np.array, zip(*kept, strict=True))
    spins = (problem.base + problem.step * colours).astype(problem.dtype)
    Correction(problem, None).apply(np, spins)
    return Rivals(spins, weights, may_be_trapped)


def _settled(problem: Problem, may_be_disordered: bool) -> Iterator[_Candidate]:
    """Where cluster steps lead from order and from disorder, with the colours swapped too."""
    form = problem.free
    pull = 0.0
    if form.fields is not None:
        pull = np.minimum(np.ptp(form.fields, axis=1), _holds(form)).sum()
    if not (may_be_disordered or 0 < pull < _DECISIVE_PULL):
        return
    starts = [_ground_state(problem)]
    if may_be_disordered:
        starts += list(_disordered(form, 1))
    for colours in _after_cluster_steps(problem, starts):
        yield from _swaps(form, colours)


def _two_domains(problem: Problem) -> Iterator[_Candidate]:
    """Just below a lattice's transition, the rare states with walls across it make much of the
    susceptibility."""
    form, closeness = problem.free, phases.closeness_to_continuous_transition(problem)
    if closeness is None:
        return
    geometry, ordered, holds = problem.whole.graph.geometry, _ground_state(problem), _holds(form)
    assert geometry is not None
    # Entropy repays a wall's energy, and at the transition all of it.
    is_flat = sum(side > 1 for side in geometry.sides) <= 2
    tension = (1 - closeness**-2) ** (1 if is_flat else _TENSION_EXPONENT)
    pulls = _field_losses(form, ordered, (ordered + 1) % form.q)
    for domain, copies, area_per_bond in _domains(geometry):
        u, v = domain[form.graph.edges.T]
        loss = tension * area_per_bond * np.abs(form.bond_couplings[u != v]).sum()
        loss += _TRUSTED_FIELD_LOSS * np.minimum(pulls, holds)[domain].sum()
        if (weight := copies * math.exp(-max(loss, 0))) > _NEGLIGIBLE_WEIGHT:
            [colours] = _after_cluster_steps(problem, [ordered])
            turned = np.where(domain & (pulls <= holds), (colours + 1) % form.q, colours)
            yield _Candidate(turned, min(weight, 1))


def _domains(geometry: Geometry) -> Iterator[tuple[NDArray[np.bool_], int, float]]:
    """Half of the lattice, and a corner if it has any. With each one's sites come the number of
    its copies, and its wall's area for each bond that it cuts, which is less for a slanting one."""
    sides, cells = geometry.sides, np.indices(geometry.shape, sparse=True)
    shares = [(cell + 0.5) / side for cell, side in zip(cells, sides, strict=False)]

    def sites_under_half(share: Floats) -> NDArray[np.bool_]:
        return np.broadcast_to(share < 1 / 2, geometry.shape).ravel()

    ends = [axis for axis, it in enumerate(geometry.boundary) if it == "free" and sides[axis] > 1]
    # A wall's free ends can wander too.
    yield sites_under_half(shares[sides.index(max(sides))]), 2 ** len(ends), 1
    if len(ends) > 1:
        yield sites_under_half(shares[ends[0]] + shares[ends[1]]), 4, 1 / math.sqrt(2)


def _after_cluster_steps(problem: Problem, starts: list[Colours]) -> Colours:
    form = problem.free
    spins = (problem.base + problem.step * np.array(starts)).astype(problem.dtype)
    rows = Rows(spins, 0, len(spins), form.graph.n_nodes, problem.base, problem.step)
    steps = _SETTLING_STEPS_PER_COLOUR * min(form.q, _MOST_COLOURS)
    ClusterStepper(problem).advance(Cpu(1), PILOT_KEY, rows, steps)
    return (spins.astype(np.int16) - problem.base) // problem.step


def _droplets(problem: Problem, colours: Colours, alike: float) -> Iterator[_Candidate]:
    """In a state that is nearly frozen, even one changed site is rare; and two or three more so."""
    form = problem.free
    changed = np.where(colours == form.q - 1, 0, colours + 1)
    losses = _losses(problem, colours, changed)
    losses[losses < _RARE_LOSS] = math.inf
    if (singles := (form.q - 1) * np.exp(-losses).sum()) >= 1:
        return
    further_loss = -losses.min()
    for size in range(1, _LARGEST_DROPLET + 1):
        if math.isinf(losses.min()):
            return
        further_loss += losses.min()
        colours = np.where(np.arange(len(colours)) == losses.argmin(), changed, colours)
        weight = alike * size * singles * math.exp(-max(further_loss, 0))
        yield _Candidate(colours, min(weight, 1))
        losses = _losses(problem, colours, changed)


def _losses(problem: Problem, colours: Colours, changed: Colours) -> Floats:
    """The log weight lost if one site takes its changed colour; infinite if it has, or cannot."""
    form = problem.free
    losses = np.where(colours == changed, math.inf, 0)
    losses[list(problem.whole.clamps)] = math.inf
    for site, other in (form.graph.edges.T, form.graph.edges.T[::-1]):
        lost = (colours[site] == colours[other]).astype(np.int8) - (changed[site] == colours[other])
        losses += np.bincount(site, lost * form.bond_couplings, len(colours))
    return losses + _field_losses(form, colours, changed)


def _field_losses(form: PottsForm, colours: Colours, changed: Colours) -> Floats:
    if form.fields is None:
        return np.zeros(len(colours))
    sites = np.arange(len(colours))
    return form.fields[sites, colours] - form.fields[sites, changed]


def _ground_state(problem: Problem) -> Colours:
    clusters = problem.clusters
    colours = np.full(clusters.n_sites, max(clusters.ghost_colour, 0), np.int16)
    return colours if clusters.flips is None else colours ^ clusters.flips


def _swaps(form: PottsForm, colours: Colours) -> list[_Candidate]:
    """The state, and then its commonest colour swapped with others. Bonds cannot tell these apart,
    so the fields alone bound the weights of their phases."""
    if form.fields is None:
        return [_Candidate(colours, 1.0)]
    commonest, holds = np.bincount(colours).argmax(), _holds(form)
    states, losses = [colours], [0.0]
    for other in _favoured_colours(form):
        if other != commonest:
            swapped = colours.copy()
            swapped[colours == commonest], swapped[colours == other] = other, commonest
            loss = _field_losses(form, colours, swapped)
            # A site whose field is stronger than its bonds breaks them, and stays as it was.
            states.append(np.where(loss > holds, colours, swapped))
            losses.append(np.minimum(loss, holds).sum())
    weights = form.q * np.exp(_TRUSTED_FIELD_LOSS * (min(losses) - np.array(losses)))
    return list(map(_Candidate, states, weights.clip(max=1)))


def _quench_starts(problem: Problem, thorough: bool) -> list[Colours]:
    """Each colour, and disorder."""
    form, clusters, starts = problem.free, phases.clusters_of(problem), list[Colours]()
    # With no field each colour's phase is as likely as the next, and with clusters `_settled` has
    # them all.
    if thorough or (clusters is None and form.fields is not None):
        ordered = np.repeat(_favoured_colours(form)[:, None], form.graph.n_nodes, axis=1)
        if clusters is not None and clusters.flips is not None:
            ordered ^= clusters.flips
        starts += list(ordered)
    if thorough or form.graph.n_nodes <= _MOST_SITES_FOR_EVERY_START:
        starts += list(_disordered(form, _RANDOM_STARTS))
    return starts


def _quenched(problem: Problem, states: Colours) -> Iterator[_Candidate]:
    """Where single-site moves from these states come to rest."""
    form, clusters = problem.free, phases.clusters_of(problem)
    _quench(form, states)
    weights = np.array([_swaps(form, colours)[0].most_weight for colours in states])
    if clusters is not None and form.q == 2:
        weights = np.minimum(weights, _most_weights_of_domains(form, states))
    yield from map(_Candidate, states, weights)
    log_weight = form.levelled()[0].log_weight
    if clusters is None:
        yield from _droplets(problem, states[log_weight(states).argmax()], _ALIKE_IF_FRUSTRATED)
    if form.graph.n_nodes <= _MOST_SITES_WITHOUT_BARRIERS:
        # Disorder itself stands for all q^N states, and Z is at least the best state's weight.
        disorder = _disordered(form, _RANDOM_STARTS)
        entropy = form.graph.n_nodes * math.log(form.q)
        log_share = entropy + log_weight(disorder).max() - log_weight(states).max()
        yield _Candidate(disorder[log_weight(disorder).argmax()], math.exp(min(log_share, 0)))


def _most_weights_of_domains(form: PottsForm, states: Colours) -> Floats:
    """An Ising ferromagnet's phases differ only by domain walls. So a state that is far less likely
    than the best is one whose domains are still growing, and stands for no phase."""
    log_weights = form.levelled()[0].log_weight(states)
    u, v = states[log_weights.argmax()][form.graph.edges.T]
    broken = form.bond_couplings[(u == v) == (form.bond_couplings < 0)]
    # Bonds break about four at a time, round a flipped site.
    noise = 2 * np.linalg.norm(broken)
    excess = log_weights.max() - log_weights - _THERMAL_NOISE * noise
    return np.exp(-_TRUSTED_WALL_LOSS * excess.clip(0))


def _quench(form: PottsForm, states: Colours) -> None:
    def whole(log_weights: Floats) -> NDArray[np.int64]:
        bounded = log_weights.clip(-_LARGEST_LOG_WEIGHT, _LARGEST_LOG_WEIGHT)
        return np.rint(_QUENCH_UNITS * bounded).astype(np.int64, order="C")

    graph, lists, fields = form.graph, form.graph.derived(adjacency), form.levelled()[0].fields
    land = Landscape(
        q=form.q,
        starts=lists.starts,
        neighbours=lists.neighbours,
        couplings=whole(form.bond_couplings[lists.bonds]),
        fields=whole(np.zeros(form.q) if fields is None else fields),
        field_stride=0 if fields is None else form.q,
        noise=whole(np.log((np.arange(NOISE_LEVELS) + 0.5) / NOISE_LEVELS)),
    )
    rows = Rows(states, 0, len(states), graph.n_nodes, 0, 1)
    for_each_site = Space(np.int32, padded(graph.n_nodes))
    groups = (Steps(PILOT_KEY, _QUENCH_SWEEPS), rows, land, Proposals(for_each_site, for_each_site))
    nanoseconds = 4 * _QUENCH_SWEEPS * (graph.n_nodes + graph.n_edges)
    Cpu(1).run(Launch(Kernel(quench_rows), groups, len(states), 1, nanoseconds))


def _free_and_wired(model: RandomCluster) -> Rivals | None:
    """Independent bonds, at the two densities that bound every phase's."""
    form = prepared(model).problem.bonds
    is_known = known_critical_coupling(model.graph, form.q) is not None
    if form.q <= 2 or (is_known and form.q <= phases.MOST_CONTINUOUS_COLOURS):
        return None
    n_bonds = model.graph.n_edges
    wired = np.broadcast_to(opening_probability(form.couplings), form.graph.n_edges)[:n_bonds]
    free = wired / (wired + form.q * (1 - wired))
    # Two phases need clusters that can percolate in the one, and need not in the other.
    if model.graph.sums_at_nodes(wired).max() < 1 or free.min(initial=1) > 1 / 2:
        return None
    uniforms = _uniforms((2, n_bonds))
    return Rivals((uniforms < [free, wired]).astype(np.int8), np.ones(2), np.zeros(2, bool))


def _holds(form: PottsForm) -> Floats:
    """The most log weight that each site's bonds can lose."""
    return form.graph.sums_at_nodes(np.abs(form.bond_couplings))


def _favoured_colours(form: PottsForm) -> Colours:
    totals = np.zeros(form.q) if form.fields is None else form.fields.sum(axis=0)
    return np.argsort(-totals, kind="stable")[:_MOST_COLOURS].astype(np.int16)


def _disordered(form: PottsForm, count: int) -> Colours:
    return (form.q * _uniforms((count, form.graph.n_nodes))).astype(np.int16)


def _uniforms(shape: tuple[int, int]) -> Floats:
    # NumPy promises the same numbers in every version only from this generator.
    return np.random.RandomState(0).random_sample(shape)
