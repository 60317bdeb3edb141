"""Drawing samples and tallying them, a batch at a time, without keeping them."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from gpusw.analysis.batch import Batch
from gpusw.analysis.continuation import STEPPERS, Continuation
from gpusw.analysis.observables import Observable
from gpusw.analysis.tally import Chunks, Tally
from gpusw.sampling.sampler import Request, Sampler
from gpusw.sampling.seeds import key_for


@dataclass(frozen=True)
class Recipe:
    """What to measure, on how many exact samples. It can be sent to another process."""

    observables: Mapping[str, Observable]
    n: int
    continuation: Continuation | None = None
    spectrum: bool = False
    on_device: bool = False

    def tally(self, request: Request) -> Tally:
        return Tally(request.model, self.observables, self.n, self.spectrum)


def measure_range(
    recipe: Recipe,
    request: Request,
    start: int,
    n: int,
    report: Callable[[int], None] = lambda done: None,
) -> tuple[Chunks, str]:
    """The sums for samples ``start`` onwards, which are whole blocks, and the device's name."""
    sampler, tally, going_on = Sampler(request), recipe.tally(request), recipe.continuation
    model, target, problem = request.model, sampler.target, sampler.problem
    stepper = going_on and sampler.options.stepper(STEPPERS[going_on.kind])

    def measure(items: Any, first: int, key: int) -> Chunks:
        get_bonds = functools.partial(sampler.bonds_of, items, first, key)
        batch = Batch(model, target, None if problem.wants_bonds else items, get_bonds)
        return tally.measure(batch, first, len(items), recipe.on_device)

    def work(first: int, count: int) -> Chunks:
        rounds, done = going_on.rounds if going_on else 1, first - start
        items = sampler.draw(first, count, lambda drawn: report(done + drawn // rounds))
        chunks = measure(items, first, sampler.key)
        for turn in range(1, rounds):
            assert going_on and stepper
            key = key_for(request.seed, *request.purpose, "steps", turn)
            stepper.advance(target, key, sampler.rows(items, first), going_on.stride)
            chunks.add(measure(items, first, key))
            report(done + count * (turn + 1) // rounds)
        return chunks

    with target.active():
        for chunks in sampler.in_batches(start, n, tally.row_bytes, work, tally.chunk):
            tally.add(chunks)
    return tally.as_chunks(), target.name
