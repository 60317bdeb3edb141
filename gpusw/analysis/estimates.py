"""Values with standard errors, and the jackknife that gives them."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpusw.models.forms import Floats

#: Differences below this share of a value are rounding.
ROUNDING = 1e-12
#: Errors from fewer independent numbers than this are widened.
HANDFUL = 30
#: Student's quantile at two standard errors, in powers of 1 / (degrees of freedom).
_STUDENT_SERIES = (2, 2.5, 3.0625, 2.859375, 1.84375)
#: An error is at least this many times the pull of one outlier. That binds only where fewer than
#: its square of them make the scatter.
_OUTLIERS = 3


@dataclass(frozen=True)
class Estimate:
    """A number, or an array, with one standard error.

    Parameters
    ----------
    value
        NaN where the samples cannot tell it, as one sample cannot tell a variance.
    error
        NaN where the samples cannot tell it: they were too few, or all equal.
    """

    # Each is a float or an array of floats, which only the observable decides.
    value: Any
    error: Any

    def __float__(self) -> float:
        return float(self.value)

    def __str__(self) -> str:
        if np.ndim(self.value):
            return f"{self.value} ± {self.error}"
        if math.isnan(self.value):
            return "unknown"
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
    seed, method, device
        How they were drawn.
    steps, step_kind
        How many Markov steps continued each of them, and of which kind; 0 and None if none did.
    model
        The model, in a line of words.
    """

    estimates: dict[str, Estimate] = field(repr=False)
    n: int
    seed: int
    method: str
    device: str
    steps: int = 0
    step_kind: str | None = None
    model: str = ""

    @property
    def chains(self) -> int:
        """The same as ``n``."""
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
        lines += self.model.splitlines()
        steps = f", each continued by {self.steps:,} {self.step_kind} steps" if self.steps else ""
        lines.append(f"{self.n:,} exact sample{'s' * (self.n != 1)}{steps}")
        lines.append(f"method {self.method}, device {self.device}, seed {self.seed}")
        return "\n".join(lines)

    def __repr__(self) -> str:
        return str(self)


def known_error(value: Floats, error: Floats) -> Floats:
    """NaN in place of an error that is only rounding, as when all the samples are equal."""
    return np.where(error > ROUNDING * np.abs(value), error, np.nan)


def allowance(independent: int) -> float:
    """The factor at which two errors still cover 95%, though few numbers told their spread."""
    if not 1 < independent < HANDFUL:
        return 1.0
    return sum(term / (independent - 1) ** k for k, term in enumerate(_STUDENT_SERIES)) / 2


def allowing_for_skew(error: Floats, pull: Floats) -> Floats:
    """An error that holds even if a few outliers made it, each moving the value by ``pull``.

    A run that meets k outliers where more were due has too low a value *and* too low an error,
    sqrt(k) pulls. One where nine were due is eight such errors off. The pull is the third moment of
    the deviations over their second, so symmetric scatter has none.
    """
    return np.where(_OUTLIERS * np.abs(pull) > error, _OUTLIERS * np.abs(pull), error)


def shifted(estimate: Estimate, constant: Floats | float) -> Estimate:
    """With a constant added. The error is then at least the sum's rounding."""
    value = estimate.value + constant
    return _plain(value, np.maximum(estimate.error, np.spacing(np.abs(value))))


def jackknife(
    function: Callable[..., Floats], sums: Sequence[Floats], counts: NDArray[np.int64]
) -> Estimate:
    """``function`` of the columns' means. Each row of a column is one independent block's sum."""
    total = counts.sum()
    means, moves = [], []  # and how far each mean moves without each block
    with np.errstate(all="ignore"):
        for column in sums:
            sizes = counts.reshape(-1, *[1] * (column.ndim - 1))
            mean = column.sum(axis=0) / total
            deviations = column - sizes * mean
            varies = (np.abs(deviations) > ROUNDING * np.abs(column)).any(axis=0)
            means.append(mean)
            moves.append(varies * deviations / (sizes - total))
        value = function(*means)
        shifts = function(*map(np.add, means, moves)) - value
        # The weights allow for blocks of unequal size (Busing, Meijer and van der Leeden, 1999).
        shares = (counts / total).reshape(-1, *[1] * np.ndim(value))
        shifts -= (shares * shifts).sum(axis=0)
        weighted = (1 / shares - 1) * shifts / len(counts)
        error = known_error(value, np.sqrt((weighted * shifts).sum(axis=0)))
        pull = -(weighted * shifts**2).sum(axis=0) / error**2
        # Curvature also makes the error depend on the value, as skew does. These steps of the means
        # move the value by one error.
        steps = [(weighted * move).sum(axis=0) / error for move in moves]
        # At a kink, as where a length reaches 0, longer steps show that there is no such curvature.
        near, far = (_curvature(function, means, steps, errors) for errors in (1, _OUTLIERS))
        curvature = np.where(np.abs(far) < np.abs(near), far, near)
        pull += 2 * np.nan_to_num(curvature, posinf=0, neginf=0)
        return _plain(value, allowing_for_skew(error * allowance(len(counts)), pull))


def _curvature(
    function: Callable[..., Floats], means: list[Floats], steps: list[Floats], count: int
) -> Floats:
    """The second difference for one step, as measured over ``count`` of them."""
    below, value, above = (
        function(*(mean + way * count * step for mean, step in zip(means, steps, strict=True)))
        for way in (-1, 0, 1)
    )
    return (above + below - 2 * value) / count**2


def _plain(value: Floats, error: Floats) -> Estimate:
    return Estimate(value, error) if np.ndim(value) else Estimate(float(value), float(error))
