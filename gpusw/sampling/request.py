"""What is to be drawn, and what drew it."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from gpusw.arguments import one_of, whole_number
from gpusw.errors import ArgumentError
from gpusw.kernels.randomness import MAX_SAMPLES, MAX_SWEEPS
from gpusw.methods import METHODS, Method, SwendsenWang
from gpusw.methods.method import MOST_LANES
from gpusw.models import Family, Model
from gpusw.sampling.choice import AUTO, prepared
from gpusw.sampling.seeds import key_for
from gpusw.targets.demand import Demand
from gpusw.targets.devices import check_device, may_have_gpu, target_for
from gpusw.targets.launch import Target

COMPONENTS = ("label-propagation", "cugraph")
#: A guess at what a family's member costs for each node and bond, before any has been studied.
_MEMBER_NANOSECONDS = 30


class Origin(NamedTuple):
    """The devices and the methods that drew some samples, each with commas between its names."""

    device: str = ""
    method: str = ""

    def merged(self, later: "Origin") -> "Origin":
        devices, methods = (
            dict.fromkeys(filter(None, f"{mine}, {theirs}".split(", ")))
            for mine, theirs in zip(self, later, strict=True)
        )
        return Origin(", ".join(sorted(devices)), ", ".join(methods))


@dataclass(frozen=True)
class Request:
    """The arguments of `sample` that say how to draw. It can be sent to another process."""

    model: Model | Family
    seed: int
    method: str = AUTO
    device: str | Target = "auto"
    threads: int | None = None
    max_sweeps: int | None = None
    components: str = COMPONENTS[0]
    #: Each purpose gives samples that are unrelated to any other's.
    purpose: tuple[object, ...] = ()

    def __post_init__(self) -> None:
        if self.max_sweeps is not None:
            whole_number("max_sweeps", self.max_sweeps, 1, MAX_SWEEPS)
        if self.threads is not None:
            whole_number("threads", self.threads, 1)
        check_device(self.device)
        one_of("components", self.components, COMPONENTS)
        names = self.method.split(", ") if isinstance(self.method, str) else []
        if len(names) > 1 and METHODS.keys() >= set(names):
            # A result's own ``method`` replays it, and only auto uses several.
            object.__setattr__(self, "method", AUTO)
        one_of("method", self.method, [AUTO, *METHODS])
        if self.components == "cugraph" and self.method != SwendsenWang.name:
            raise ArgumentError("components cugraph needs the method swendsen-wang")
        if not isinstance(self.model, Family):
            prepared(self.model)
            if self.method != AUTO:
                self.method_at(0)

    @property
    def single_model(self) -> Model:
        """For work that takes no family."""
        assert not isinstance(self.model, Family)
        return self.model

    def method_at(self, number: int) -> Method:
        """The method that draws this sample of a single model."""
        return prepared(self.model).method(self.method, number)

    def key(self, *purpose: object) -> int:
        """The Philox key of a single model's samples, or with a purpose an unrelated one."""
        problem = prepared(self.model).problem
        return key_for(self.seed, problem.fingerprint, problem.notation, *self.purpose, *purpose)

    def target(self, numbers: range, effort: float = 1) -> Target:
        """The device for these samples, if each takes ``effort`` times the work of drawing it."""
        if self.device != "auto" or not may_have_gpu():
            return target_for(self.device, self.threads)
        demand = self.demand(numbers.start, numbers.stop)
        # Markov steps, where they are most of the work, may run on one thread for each chain.
        parallelism = 1 if effort > 2 else demand.parallelism
        return target_for(
            self.device, self.threads, Demand(demand.nanoseconds * effort, demand.jobs, parallelism)
        )

    def demand(self, first: int, end: int) -> Demand:
        """About how much work these sample numbers are."""
        if isinstance(self.model, Family):
            graph, samples = self.model.graph, len(self.model) * (end - first)
            size = graph.n_nodes + graph.n_edges
            return Demand(_MEMBER_NANOSECONDS * size * samples, samples, graph.n_edges // 32)
        methods = prepared(self.model)
        if self.method == AUTO and methods.stages(end)[-1].forecast.sample == math.inf:
            return Demand(math.inf, 1)
        spans = methods.spans(self.method, first, end)
        nanoseconds = sum(method.rough_nanoseconds * (high - low) for method, low, high in spans)
        # Samples that share a word's bits are one job, while those in lanes get a thread each.
        together, parallelism = spans[-1][0].samples_per_call, spans[-1][0].parallelism
        calls = -(-(end - first) // together)
        return Demand(nanoseconds, calls, max(parallelism, min(together, MOST_LANES)))


def sample_range(n: object, start: object = 0) -> tuple[int, int]:
    count = whole_number("the number of samples (n)", n, 0, MAX_SAMPLES)
    return count, whole_number("start", start, 0, MAX_SAMPLES - count)
