"""What a monitor remembers of its baseline's rows."""

import zlib
from dataclasses import dataclass

import numpy as np
from scipy import stats

from .._backend.notes import warn
from .._backend.pool import Pool
from .._backend.sample import Sample
from .._backend.seeds import Seed
from .._data.columns import Column
from .._data.datasets import Array, Columns, Dataset
from .._run.chain import Chain
from .._run.exposure import Exposure

_MAX_KEPT_ROWS = 4096
_MAX_KEPT_VALUES = 2**23


@dataclass(frozen=True)
class Checksums:
    """Enough of each row to recognise it, if the baseline is sent again as the stream."""

    values: np.ndarray  # sorted and distinct
    chance: float  # that a new row equals one of them, at the most

    @classmethod
    def of(cls, samples: list[Sample]) -> "Checksums":
        every = np.concatenate(list(map(_checksums, samples)))
        values, counts = np.unique(every, return_counts=True)
        # Good and Turing: a new row is a repeat about as often as the old ones are.
        repeats = counts[counts > 1].sum()
        return cls(values, float(min(1, (repeats + 3 * repeats**0.5 + 1) / len(every))))

    def warn_if_replayed(self, sample: Sample) -> None:
        own = _checksums(sample)
        places = self.values.searchsorted(own).clip(max=len(self.values) - 1)
        count = int(np.sum(self.values[places] == own))
        # Real rows repeat in bursts, as cancelled flights do, so a few show nothing.
        if (
            10 * count > len(own)
            and stats.binom.sf(count - 1, len(own), self.chance) < 1e-3
        ):
            warn(
                "replayed",
                f"{count:,} of these {len(own):,} rows were in the baseline. The monitor has "
                "learned from them, so they can raise a false alarm. Send it only new rows.",
            )


def _checksums(sample: Sample) -> np.ndarray:
    with np.errstate(over="ignore"):
        blocks = (sample.load(index).astype(np.float32) for index in sample.slices())
        return np.array([zlib.crc32(row.data) for b in blocks for row in b], np.uint32)


def keep_rows(data: Dataset, chain: Chain, seed: Seed) -> list[Column] | np.ndarray:
    """Keep some rows to explain alarms with, in a form that can be saved."""
    width = max(data.width, chain.encode(data.take(np.arange(1))).width)
    count = min(_MAX_KEPT_ROWS, max(64, _MAX_KEPT_VALUES // width))
    some = data.take(np.sort(seed.rng("kept").permutation(len(data))[:count]))
    if data.columns is not None:
        return some.columns or []
    sample = some.numbers() if some.is_numeric else chain.encode(some)
    return sample.load().reshape(-1, *sample.row_shape)


def beside(
    kept: list[Column] | np.ndarray, batch: Dataset, chain: Chain
) -> list[Dataset]:
    """Return the kept rows and a batch, as two samples of one kind."""
    if isinstance(kept, list):
        return [Columns("X", kept), batch.named("Y")]
    if batch.is_numeric:
        return [Array("X", kept), batch.named("Y")]
    return [Array("X", kept), Array("Y", chain.encode(batch).data)]


def refuse_leaks(chain: Chain, baseline: Dataset, frozen: bool, seed: Seed) -> None:
    """Look for the baseline in what frozen parts, or a `frozen` whole, have learned."""
    pool = Pool([chain.encode(baseline)], seed, chain.resources)
    exposure = Exposure.find(chain, [baseline], chain.transform([baseline], seed), pool)
    sightings = [sighting for _, sighting in exposure.frozen]
    sightings += [exposure.fitted] if frozen and exposure.fitted else []
    seen = max((int(sighting.rows.sum()) for sighting in sightings), default=0)
    # A few rows may match by chance, and so few would not move the ranks.
    if stats.binom.sf(seen - 1, len(baseline), 1e-3) < 1e-6:
        raise ValueError(
            "A frozen part of the test was fitted on rows of the baseline. New rows "
            "would look unlike them, and raise a false alarm. Fit it on other rows, "
            "or unfreeze it for the monitor to fit."
        )
