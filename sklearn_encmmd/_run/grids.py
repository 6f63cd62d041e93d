"""Say when a search has stopped at the edge of its bandwidths."""

from .._checks import is_real
from .._engine.kernels import median_bandwidth
from .._engine.pool import Pool
from .._notes import note, warn
from .chain import Chain


def report_grid_edges(chain: Chain, pool: Pool) -> None:
    """Note each bandwidth or scale that was the smallest or largest that a search tried."""
    for search in chain.searches:
        for key, chosen in search.best_params_.items():
            name = key.rpartition("__")[2]
            if name in ("bandwidth", "bandwidth_scale") and is_real(chosen):
                candidates = (
                    params.get(key) for params in search.cv_results_["params"]
                )
                tried = sorted(set(filter(is_real, candidates)))
                if len(tried) > 1 and chosen in (tried[0], tried[-1]):
                    _report(chain, pool, name, chosen, is_largest=chosen == tried[-1])


def _report(
    chain: Chain, pool: Pool, name: str, chosen: float, is_largest: bool
) -> None:
    message = (
        f"The search chose {name}={chosen:g}, the {'largest' if is_largest else 'smallest'} "
        "that it tried, so a better value may lie beyond its grid."
    )
    kernel = chain.kernels.get("")
    if name == "bandwidth" and kernel is not None:
        distances = kernel.distances
        apart = distances.kernel.unit * median_bandwidth(distances(pool.pilot)[:512])
        ratio = apart / max(kernel.bandwidths)
        # Where the whole grid is on the wrong scale, the search has probably cost power.
        if ratio > 2 if is_largest else ratio < 0.5:
            warn(
                "grid_edge",
                f"{message} The codes are about {apart:.3g} apart. Search bandwidth_scale "
                "instead, over values such as [0.25, 0.5, 1, 2], which suit any encoder.",
            )
            return
    note("grid_edge", message)
