"""`sample`: the main job."""

from typing import Any

from gpusw.api.samples import Samples
from gpusw.models import Model
from gpusw.sampling.drawing import draw_arrays
from gpusw.sampling.progress import Progress, reporting
from gpusw.sampling.sampler import COMPONENTS, Request, Sampler, sample_range
from gpusw.sampling.seeds import seed_from


def sample(
    model: Model,
    n: int,
    *,
    rng: Any = None,
    method: str = "auto",
    device: str = "auto",
    start: int = 0,
    threads: int | None = None,
    max_sweeps: int | None = None,
    on_device: bool = False,
    bonds: bool = False,
    components: str = COMPONENTS[0],
    progress: Progress = None,
) -> Samples:
    """Draw ``n`` exact, independent samples.

    Sample number ``start + i`` depends only on the model, the method, the seed and that number.

    Parameters
    ----------
    rng
        The seed; a NumPy ``Generator`` to draw it from; or None for a fresh one.
    method
        ``"swendsen-wang"``, ``"bond-heat-bath"``, ``"spin-heat-bath"``, ``"tree"``,
        ``"elimination"``, or ``"auto"`` for the one that `explain` names.
    device
        ``"cpu"``, ``"cuda"``, ``"cuda:N"``, or ``"auto"`` for a GPU if there is one.
    threads
        How many CPU threads to use. The default is all.
    max_sweeps
        How far into the past a sample may start. The default depends on the model and the method.
    on_device
        On a GPU, leave the samples there as CuPy arrays.
    bonds
        Add a spin model's random-cluster bonds.
    components
        How ``swendsen-wang`` labels clusters: ``"label-propagation"`` or ``"cugraph"``.
    progress
        True for a bar on standard error, or a function of (done, total).

    Raises
    ------
    NotCoalescedError
        If any sample is still undetermined from ``max_sweeps`` sweeps back.

    Examples
    --------
    >>> import gpusw
    >>> gpusw.sample(gpusw.Ising(gpusw.lattice((16, 16)), "critical"), 10, rng=1).spins.shape
    (10, 16, 16)
    """
    n, start = sample_range(n, start)
    request = Request(model, seed_from(rng), method, device, threads, max_sweeps, components)
    sampler = Sampler(request)
    with reporting(progress) as report:
        report(0, n)
        arrays = draw_arrays(
            sampler, start, n, bonds=bonds, on_device=on_device, report=lambda done: report(done, n)
        )
    spins = arrays["spins"].reshape(n, *model.graph.shape) if "spins" in arrays else None
    how = (request.seed, request.method, sampler.target.name, start)
    return Samples(model, spins, arrays.get("bonds"), *how)
