"""The standard columns of every state of a tiny model, whose samples cost less than measuring."""

import numpy as np
from numpy.typing import NDArray

from gpusw.analysis.batch import Batch
from gpusw.arguments import to_host
from gpusw.kernels import measure
from gpusw.models import Model, SpinModel
from gpusw.models.forms import Floats
from gpusw.targets.cpu import Cpu
from gpusw.targets.launch import Kernel, Launch

#: Fewer samples would not repay compiling a kernel for this size, and building the table.
_MOST_SITES, _FEWEST_SAMPLES = 16, 1 << 21
#: Entries have this many bits, so a sum of 4,096 cannot overflow.
_ENTRY_BITS = 50


def pays_to_tabulate(model: Model, n: int) -> bool:
    is_tiny = isinstance(model, SpinModel) and model.q == 2 and model.graph.n_nodes <= _MOST_SITES
    return is_tiny and n >= _FEWEST_SAMPLES


class Lookups:
    def __init__(self, model: SpinModel) -> None:
        sites = model.graph.n_nodes
        colours = np.arange(1 << sites)[:, None] >> np.arange(sites)[::-1] & 1
        scalars = Batch(model, Cpu(1), model.palette[colours], None).scalars
        self.names, columns = list(scalars), np.column_stack(list(scalars.values()))
        self.exponents = _ENTRY_BITS - np.frexp(np.abs(columns).max(axis=0))[1]
        self.table = np.rint(np.ldexp(columns, self.exponents)).astype(np.int64)

    def sums(self, batch: Batch, starts: NDArray[np.int64]) -> dict[str, Floats]:
        """Each column's sums over the rows from each start to the next."""
        rows, jobs = batch.rows, len(starts)
        results = batch.xp.zeros((jobs, measure.COLUMNS), np.int64)
        lookups = measure.Lookups(np.append(starts, rows.n_rows), self.table)
        kernel = Kernel(measure.sum_lookups, (("SITES", rows.length),))
        sizes = (jobs, 128, 5 * rows.n_rows / jobs)
        groups = (rows, lookups, measure.Results(results))
        batch.target.run(Launch(kernel, groups, *sizes))
        return dict(zip(self.names, np.ldexp(to_host(results), -self.exponents).T, strict=True))
