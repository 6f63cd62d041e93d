"""What a monitor remembers of its baseline's rows."""

import zlib
from dataclasses import dataclass

import numpy as np
from scipy import special, stats

from .._data.columns import RawColumn
from .._data.datasets import Array, Columns, Dataset
from .._data.sample import Sample
from .._engine.pool import Pool
from .._run.chain import Chain
from .._run.leaks import Exposure
from .._seeds import Seed

_MAX_KEPT_ROWS = 4096
_MAX_KEPT_VALUES = 2**23


@dataclass(frozen=True)
class Checksums:
    """Enough of each row to recognise it, if the baseline is sent again as the stream."""

    values: np.ndarray  # sorted, and of the rows that the baseline holds only once
    chance: float  # that a new row equals one of them, at the most

    @classmethod
    def of(cls, samples: list[Sample]) -> "Checksums":
        blocks = (sample.load(index) for sample in samples for index in sample.slices())
        every = np.array([key for rows in blocks for key in checksums(rows)], np.uint32)
        values, counts = np.unique(every, return_counts=True)
        # A new row repeats a unique one about as often as an old row has exactly one twin
        # (Good and Turing). Three standard deviations are added to that.
        n_pairs = np.sum(counts == 2)
        chance = (2 * n_pairs + 6 * n_pairs**0.5 + 1) / len(every)
        return cls(values[counts == 1], float(min(1, chance)))

    def find(self, keys: list[int]) -> tuple[np.ndarray, float]:
        """Flag the rows that the baseline holds, and give the chance of so many in new rows."""
        wanted, known = np.array(keys, np.uint32), self.values
        found = known.searchsorted(wanted, "right") > known.searchsorted(wanted)
        # A stream that is stuck on one old row has changed, so each row counts only once.
        count = len(set(wanted[found].tolist()))
        return found, float(special.bdtrc(count - 1, len(keys), self.chance))


def checksums(rows: np.ndarray) -> list[int]:
    """Saved monitors hold these, so unlike `row_hashes` they can never change."""
    with np.errstate(over="ignore"):
        return [zlib.crc32(row.data) for row in rows.astype(np.float32)]


def keep_rows(data: Dataset, chain: Chain, seed: Seed) -> list[RawColumn] | np.ndarray:
    """Keep some rows to explain alarms with, in a form that can be saved."""
    width = max(data.width, chain.encode(data.take(np.arange(1))).width)
    count = min(_MAX_KEPT_ROWS, max(64, _MAX_KEPT_VALUES // width))
    some = data.take(np.sort(seed.rng("kept").permutation(len(data))[:count]))
    if data.columns is not None:
        return some.columns or []
    sample = some.numbers() if some.is_numeric else chain.encode(some)
    return sample.load().reshape(-1, *sample.row_shape)


def beside(
    kept: list[RawColumn] | np.ndarray, batch: Dataset, chain: Chain
) -> list[Dataset]:
    """Return the kept rows and a batch, as two samples of one kind."""
    if isinstance(kept, list):
        return [Columns("X", kept), batch.named("Y")]
    if batch.is_numeric:
        return [Array("X", kept), batch.named("Y")]
    return [Array("X", kept), Array("Y", chain.encode(batch).data)]


def learned_rows(chain: Chain, sample: Sample) -> np.ndarray:
    """Flag the rows that the kernel was built from."""
    if (fingerprints := chain.memory.fingerprints) is None:
        return np.zeros(len(sample), bool)
    return fingerprints.find(Pool([sample], Seed(0), chain.resources)).rows


def replay_error(replayed: np.ndarray) -> ValueError:
    return ValueError(
        f"{replayed.sum():,} of these {len(replayed):,} rows were in the baseline. The monitor "
        "has learned from them, so they would raise a false alarm, and it has not taken this "
        "batch. Send only new rows, and call reset() first if earlier batches held old ones."
    )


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
