"""Elimination under a bound, for graphs that are too wide for exact tables.

A bound B on Z splits each state's weight into B times a chance for each site, given the sites drawn
before it. A site's chances sum to at most 1, and with the rest the try dies. So a try ends in state
x with chance weight(x) / B: an accepted one has the exact law, and a share Z / B is accepted.
A sample is its first accepted try.
"""

import math
from collections.abc import Generator, Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpusw.arguments import to_host
from gpusw.errors import NotCoalescedError
from gpusw.kernels.run import Draw, Rows
from gpusw.kernels.site_steps import Drawn, SiteSteps, Tries, try_sites
from gpusw.methods import step_writer as costs
from gpusw.methods.elimination_order import MAX_NODES
from gpusw.methods.log_tables import moderate_fields
from gpusw.methods.method import (
    LAUNCH_NANOSECONDS,
    MOST_LANES,
    PILOT_KEY,
    DirectMethod,
    Forecast,
    Study,
)
from gpusw.methods.mini_buckets import MiniBuckets, weakest_first
from gpusw.methods.quadratic_bound import Parabolas, QuadraticBound
from gpusw.methods.step_writer import StepWriter, check_couplings
from gpusw.models.forms import Floats, sums_at_nodes
from gpusw.models.reductions import Problem, Unsuited
from gpusw.targets.launch import Kernel, Launch, Target

MAX_SITES = 1024
#: A model is refused if fewer tries would be accepted, or a sample would take a core longer.
LEAST_ACCEPTANCE, MAX_SAMPLE_NANOSECONDS = 1e-7, 2e9

#: The widths of the quadratic bound's core, and the binary logs of the mini-buckets' sizes.
CORE_WIDTHS, BUCKET_BITS = (12, 20), (5, 9, 13, 17)
_MOST_ITEMS = 10_000_000
#: A further bound is tried only if it might pay for itself within this many samples.
_USUAL_BATCH = 20_000
#: At best, the wider core keeps this share of -ln(acceptance).
_CORE_HOPE = 0.5
#: A site that is not frozen adds at least about this to -ln(acceptance), if its bonds are strong.
_LEAST_LOSS = 0.01
#: With more bonds for each site, mini-buckets seldom beat a quadratic bound that serves.
_DENSE = 5
#: With fewer, even the best bound seldom makes a sample cost less than so many plain tries.
_SPARSE_TRIES = 4
_PILOT_WALKS, _PILOT_SITE_NANOSECONDS = 1024, 70e3
#: A try that dies is cheaper. Its share of the full cost is about a power of the acceptance.
_LIFE_POWER, _SHORTEST_LIFE = 0.1, 0.35
#: The host's part in each try, and the launches that even one sample takes.
_HOST_NANOSECONDS, _USUAL_LAUNCHES = 25.0, 3

#: A launch makes so few tries at a row that they are accepted with about this chance, since those
#: after an accepted one are wasted. Where rows are few it makes more, so as to be worth its start.
_LEAN_CHANCE, _AMPLE_CHANCE = 0.2, 3.0
_LAUNCH_LIMIT_NANOSECONDS, _MOST_JOBS = 2e8, 1 << 22
#: The try's number is one word of the random counter. Long before, the pilot was plainly wrong.
_MAX_TRIES, _MOST_EXPECTED_TRIES = 1 << 31, 1000
_KERNEL = Kernel(try_sites, (("REJECTS", 1),), job_per_lane=True)


class Piloted(NamedTuple):
    bound: Parabolas | MiniBuckets
    log_acceptance: float

    @property
    def try_nanoseconds(self) -> float:
        lived = max(math.exp(self.log_acceptance * _LIFE_POWER), _SHORTEST_LIFE)
        return costs.SAMPLE + _HOST_NANOSECONDS + lived * self.bound.try_nanoseconds

    @property
    def log_nanoseconds(self) -> float:
        """For a sample."""
        return math.log(self.try_nanoseconds) - self.log_acceptance

    def is_worth(self, price: float, log_acceptance: float) -> bool:
        """Whether to pay for another bound, which at best has this acceptance."""
        hoped = self._replace(log_acceptance=log_acceptance)
        if not hoped.serves():
            return False
        if not self.serves():
            return True
        saving = math.exp(self.log_nanoseconds) - math.exp(hoped.log_nanoseconds)
        return price < _USUAL_BATCH * saving

    def serves(self) -> bool:
        is_quick = self.log_nanoseconds <= math.log(MAX_SAMPLE_NANOSECONDS)
        return is_quick and self.log_acceptance >= math.log(LEAST_ACCEPTANCE)


class Rejection(DirectMethod):
    name = "rejection"

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self.form = problem.free
        graph = self.form.graph
        self.n_bonded = int(np.count_nonzero(graph.degrees))
        self._is_dense = graph.n_edges > _DENSE * self.n_bonded
        if self.n_bonded > MAX_SITES or graph.n_nodes > MAX_NODES:
            raise Unsuited(
                f"it takes at most {MAX_SITES:,} free sites with bonds, among {MAX_NODES:,}"
            )
        if (graph.n_edges + 1) * self.form.q**2 > _MOST_ITEMS:
            raise Unsuited("its smallest tables would be too large for so many colours")
        check_couplings(problem)
        #: The studies that were made, and the best bound that they found.
        self._found: tuple[list[Study], Piloted] | None = None

    def forecasts(self) -> Iterator[Study | Forecast]:
        if self._found is None:
            studies: list[Study] = []
            self._found = studies, (yield from self._search(studies))
        else:
            yield from self._found[0]
        best = self._found[1]
        if not best.serves():
            tries = f"10^{round(-best.log_acceptance / math.log(10))}"
            raise Unsuited(f"under the best bound found, about 1 try in {tries} would be accepted")
        self.acceptance = math.exp(best.log_acceptance)
        # Sites without bonds are drawn last, and so only in an accepted try.
        n_lone = self.form.graph.n_nodes - self.n_bonded
        lone = n_lone * costs.table_nanoseconds(self.form.q, 0)
        self.sample_nanoseconds = math.exp(best.log_nanoseconds) + lone
        set_up = best.bound.build_nanoseconds + n_lone * costs.BUILD_STEP
        set_up += _USUAL_LAUNCHES * LAUNCH_NANOSECONDS
        reason = f"under a bound on the weights, a share {self.acceptance:.2g} of tries is accepted"
        yield Forecast(set_up, self.sample_nanoseconds, reason)

    def prepare(self) -> None:
        list(self.forecasts())

    @property
    def samples_per_call(self) -> int:
        # Lanes that no sample needs make further tries.
        return MOST_LANES if self.acceptance > _LEAN_CHANCE else 1

    def draw(self, target: Target, key: int, rows: Rows) -> None:
        assert self._found is not None
        try_nanoseconds = self._found[1].try_nanoseconds

        def launch(waiting: NDArray[np.int64], each: int) -> NDArray[np.int8]:
            accepted = target.xp.zeros((len(waiting), each), np.int8)
            tries = Tries(waiting, firsts[waiting], each, accepted)
            groups = (Draw(key), rows, *self._steps, tries)
            target.run(Launch(_KERNEL, groups, accepted.size, 1, try_nanoseconds))
            return to_host(accepted)

        most_jobs = min(int(target.cores * _LAUNCH_LIMIT_NANOSECONDS / try_nanoseconds), _MOST_JOBS)
        fewest_jobs = target.cores * max(MOST_LANES, 2 * LAUNCH_NANOSECONDS / try_nanoseconds)
        firsts = np.zeros(rows.n_rows, np.int64)
        for top in range(0, rows.n_rows, most_jobs):
            waiting = np.arange(top, min(top + most_jobs, rows.n_rows))
            unwritten = [waiting[:0]]
            while len(waiting):
                ample = min(_AMPLE_CHANCE / self.acceptance, fewest_jobs / len(waiting))
                each = max(_LEAN_CHANCE / self.acceptance, ample)
                each = max(1, min(int(each), most_jobs // len(waiting)))
                accepted = launch(waiting, each)
                if each > 1:
                    late = accepted.argmax(axis=1)
                    firsts[waiting] += late
                    unwritten.append(waiting[late > 0])
                waiting = waiting[~accepted.any(axis=1)]
                firsts[waiting] += each
                self._check_patience(rows.first + waiting[:1], firsts[waiting[:1]])
            if len(again := np.concatenate(unwritten)):
                launch(again, 1)

    def _check_patience(self, samples: NDArray[np.int64], tries: NDArray[np.int64]) -> None:
        if (tries > min(_MAX_TRIES, _MOST_EXPECTED_TRIES / self.acceptance)).any():
            raise NotCoalescedError(
                f"rejection: none of sample {samples[0]}'s {tries[0]:,} tries was accepted, though "
                f"a pilot expected a share {self.acceptance:.2g}, so no sample is returned"
            )

    def _search(self, studies: list[Study]) -> Generator[Study, None, Piloted]:
        """Ever wider bounds, while they might pay. The quadratic bound suits many weak bonds."""
        n, q = self.n_bonded, self.form.q
        pilot = n * _PILOT_SITE_NANOSECONDS
        least_sample = self._least_sample_nanoseconds()

        def study(price: float) -> Study:
            studies.append(Study(price, least_sample))
            return studies[-1]

        best: Piloted | None = None
        if q == 2:
            quadratic = None
            for width in sorted({min(width, n // 2) for width in CORE_WIDTHS}):
                price = QuadraticBound.tuning_nanoseconds(n, width) + pilot
                if best and not best.is_worth(price, _CORE_HOPE * best.log_acceptance):
                    break
                yield study(price)
                quadratic = quadratic or QuadraticBound(*self._matrices)
                if parabolas := quadratic.tune(width):
                    best = _better(best, _piloted(parabolas))
            if best and best.serves() and self._is_dense:
                return best

        order: list[int] = []
        hoped = 0.0
        for width in sorted({max(1, int(bits / math.log2(q)) - 1) for bits in BUCKET_BITS}):
            price = MiniBuckets.tuning_nanoseconds(n, self.form.graph.n_edges, q, width) + pilot
            if best and not best.is_worth(price, hoped):
                break
            yield study(price)
            order = order or weakest_first(self._matrices[0])
            buckets = MiniBuckets(*self._matrices, order, width)
            if best and buckets.items > _MOST_ITEMS:
                break
            buckets.tune()
            best = _better(best, piloted := _piloted(buckets))
            # At best, -ln(acceptance) falls as the square of the width.
            hoped = piloted.log_acceptance * ((width + 1) * math.log2(q) / BUCKET_BITS[-1]) ** 2
            if best is not piloted and hoped < best.log_acceptance:
                break
        assert best is not None
        return best

    def _least_sample_nanoseconds(self) -> float:
        """A try draws every site and reads every bond, and each site's bound loses a little."""
        graph = self.form.graph
        one_try = _HOST_NANOSECONDS + self.n_bonded * costs.table_nanoseconds(self.form.q, 0)
        one_try += graph.n_edges * costs.BOND
        if not self._is_dense:
            one_try *= _SPARSE_TRIES
        # The variance of a spin's field from half of its neighbours, if they were independent.
        variances = sums_at_nodes(graph, self.form.couplings**2 / 8)
        return one_try * math.exp(_LEAST_LOSS * (np.minimum(variances, 1) ** 2).sum())

    @cached_property
    def _fields(self) -> Floats:
        form = self.form.levelled()[0]
        if form.fields is None:
            return np.zeros((form.graph.n_nodes, form.q))
        return moderate_fields(form.fields, form.graph.sums_at_nodes(np.abs(form.bond_couplings)))

    @cached_property
    def _sites(self) -> NDArray[np.int64]:
        """Those that have bonds come first."""
        return np.argsort(self.form.graph.degrees == 0, kind="stable")

    @cached_property
    def _matrices(self) -> tuple[Floats, Floats]:
        """The couplings and the fields of the sites that have bonds."""
        couplings = np.zeros((self.n_bonded, self.n_bonded))
        ends = np.argsort(self._sites)[self.form.graph.edges]
        np.add.at(couplings, (ends[:, 0], ends[:, 1]), self.form.bond_couplings)
        return couplings + couplings.T, self._fields[self._sites[: self.n_bonded]]

    @cached_property
    def _steps(self) -> tuple[SiteSteps, Drawn]:
        assert self._found is not None
        bound, lone = self._found[1].bound, range(self.n_bonded, len(self._sites))
        writer = StepWriter(self.form.q, bound.items + len(lone) * self.form.q)
        for site in lone:
            writer.table([site], self._fields[self._sites[site]])
        bound.write(writer)
        return writer.finish(self._sites)


def _piloted(bound: Parabolas | MiniBuckets) -> Piloted:
    """Walk with each site's chances scaled to sum to 1. The product of the sums then has the mean
    Z / B, which can be found even where no try would ever be accepted."""
    logs = bound.log_survivals(np.random.Generator(np.random.Philox(PILOT_KEY)), _PILOT_WALKS)
    log_mean = logs.max() + math.log(np.exp(logs - logs.max()).mean())
    # Rounded, so that no choice rests on how a host rounds.
    return Piloted(bound, min(round(float(log_mean), 3), 0))


def _better(best: Piloted | None, other: Piloted) -> Piloted:
    return other if best is None or other.log_nanoseconds < best.log_nanoseconds else best
