"""Compute the scores of some rows, in the way that is quickest for so many."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch

from .._data.sample import Sample
from .._engine.codes import Encoder
from .._engine.devices import CPU
from .._engine.pool import Chunk
from .._torch_modes import full_precision
from .rowwise import Row, RowFunction
from .rowwise.views import prepare

# Beyond either of these, a batch in torch is quicker than its rows in NumPy.
_FEW_ROWS = 8
_FEW_VALUES = 2**14


@dataclass(eq=False)
class Scorer:
    """Several views side by side."""

    views: list[Encoder]

    def __call__(self, chunk: Chunk) -> np.ndarray:
        """Return the scores of each row, shape (rows, scores)."""
        if len(chunk.rows) <= _FEW_ROWS and chunk.rows.size <= _FEW_VALUES:
            functions = self._row_functions
            rows = (Row(chunk, place) for place in range(len(chunk.rows)))
            with np.errstate(all="ignore"):
                parts = [function(row) for row in rows for function in functions]
            scores = np.concatenate(parts, dtype=float)
            # What is huge or NaN is left to the views, which clip it or say what is wrong.
            if np.abs(scores).max() < 1e12:
                return scores.reshape(len(chunk.rows), -1)
        with full_precision(chunk.device), torch.no_grad():
            codes = torch.cat([view.codes(chunk) for view in self.views], 1)
        return codes.cpu().numpy().astype(float)

    def of_sample(self, sample: Sample, device: torch.device) -> np.ndarray:
        chunks = (Chunk.read(sample, index, device) for index in sample.slices())
        return np.concatenate([self(chunk) for chunk in chunks])

    @cached_property
    def _row_functions(self) -> list[RowFunction]:
        with full_precision(CPU), torch.no_grad():
            return list(map(prepare, self.views))

    def __reduce__(self) -> tuple[type, tuple[list[Encoder]]]:
        return Scorer, (self.views,)  # Local functions cannot be pickled.
