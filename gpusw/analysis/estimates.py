"""Values with standard errors, and the jackknife that gives them."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpusw.models.forms import Floats

#: Differences below this share of a value are rounding.
ROUNDING = 1e-13


@dataclass(frozen=True)
class Estimate:
    """A number, or an array, with one standard error.

    The error is NaN where the samples cannot tell it: there was one, or all were equal.
    """

    value: Any
    error: Any

    def __float__(self) -> float:
        return float(self.value)

    def __str__(self) -> str:
        if np.ndim(self.value):
            return f"{self.value} ± {self.error}"
        if not self.error > 0 or math.isinf(self.error):
            return f"{self.value:.6g} ± unknown"
        # Two digits of an error that begins with 1 or 2, and otherwise one.
        places = max(0, -math.floor(math.log10(self.error / 3)))
        return f"{self.value:z.{places}f} ± {self.error:.{places}f}"


def canonical(name: str) -> str:
    return name.replace("magnetization", "magnetisation")


@dataclass(frozen=True, eq=False)
class Estimates(Mapping[str, Estimate]):
    """A mapping from names to `Estimate`, and how it was made.

    Attributes
    ----------
    n, chains
        The number of independent exact samples.
    steps, step_kind
        How many Markov steps continued each of them, and of which kind; 0 and None if none did.
    """

    estimates: dict[str, Estimate] = field(repr=False)
    n: int
    seed: int
    method: str
    device: str
    steps: int = 0
    step_kind: str | None = None

    @property
    def chains(self) -> int:
        return self.n

    def __getitem__(self, name: str) -> Estimate:
        return self.estimates[name if name in self.estimates else canonical(str(name))]

    def __iter__(self) -> Iterator[str]:
        return iter(self.estimates)

    def __len__(self) -> int:
        return len(self.estimates)

    def __str__(self) -> str:
        width = max(map(len, self))
        lines = [f"{name:<{width}}  {estimate}" for name, estimate in self.items()]
        steps = f", each continued by {self.steps:,} {self.step_kind} steps" if self.steps else ""
        lines.append(f"{self.n:,} exact sample{'s' * (self.n != 1)}{steps}")
        lines.append(f"method {self.method}, device {self.device}, seed {self.seed}")
        return "\n".join(lines)

    def __repr__(self) -> str:
        return str(self)


def known_error(value: Any, error: Any) -> Floats:
    """NaN in place of an error that is only rounding, as when all the samples are equal."""
    return np.where(error > ROUNDING * np.abs(value), error, np.nan)


def jackknife(
    function: Callable[..., Any], sums: Sequence[Floats], counts: NDArray[np.int64]
) -> Estimate:
    """``function`` of the columns' means. Each row of a column is one independent block's sum."""
    total = counts.sum()
    shapes = [(-1, *[1] * (column.ndim - 1)) for column in sums]
    with np.errstate(all="ignore"):
        means = [column.sum(axis=0) / total for column in sums]
        value = function(*means)
        without_each = function(*(
            (mean * total - column) / (total - counts).reshape(shape)
            for mean, column, shape in zip(means, sums, shapes, strict=True)
        ))  # fmt: skip
        # The weights allow for blocks of unequal size (Busing, Meijer and van der Leeden, 1999).
        shares = counts / total
        shifts = without_each - np.tensordot(shares, without_each, 1)
        error = np.sqrt(np.tensordot(1 / shares - 1, shifts**2, 1) / len(counts))
        error = known_error(value, error)
    return Estimate(value, error) if np.ndim(value) else Estimate(float(value), float(error))
