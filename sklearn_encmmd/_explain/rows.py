"""The witness at each row, and each row's place in a plane."""

import copy
import operator
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from .._data.datasets import Dataset, Labels
from .._data.reading import read
from .._engine.anisotropic import leading_axes
from .._engine.codes import Encoder
from .._engine.devices import CPU
from .._engine.kernels import Frame
from .._engine.pool import Chunk
from .._engine.witness import Witness
from .._run.chain import Chain
from .._run.run import Run
from .._torch_modes import copy_to_cpu, full_precision

_NO_WITNESS = (
    "A comparison by key has no witness. Its findings list the rows that differ."
)


@dataclass(frozen=True)
class Scores:
    """Three numbers for each row: the witness, and two principal components of its codes."""

    witness: Witness
    encoder: Encoder
    frame: Frame
    mean: Tensor
    axes: Tensor

    @classmethod
    def learn(cls, witness: Witness, encoder: Encoder, pilot: Chunk) -> "Scores":
        frame = Frame.around(encoder.codes(pilot))
        codes = frame(encoder.codes(pilot))
        axes = leading_axes(codes - codes.mean(0), 2)
        axes = torch.nn.functional.pad(axes, (0, 2 - axes.shape[1]))
        return cls(witness, encoder, frame, codes.mean(0), axes * frame.unit)

    def __call__(self, chunk: Chunk) -> Tensor:
        places = (self.frame(self.encoder.codes(chunk)) - self.mean) @ self.axes
        return torch.column_stack([self.witness(chunk), places])


@dataclass(frozen=True)
class NewRows:
    """The scores, as a function of rows in any container.

    It is kept and run on the CPU, as an explanation may outlive the GPU that made it.
    """

    chain: Chain
    scores: Scores
    labels: Labels | None
    ignored: Labels

    @classmethod
    def of(cls, run: Run, scores: Scores) -> "NewRows":
        test = copy.copy(run.chain.test)
        # The fitted `encoder_` is on the CPU, but the user's own module may not be.
        test.device = test.encoder = None
        if run.pool.resources.device != CPU:
            scores = copy_to_cpu(scores)
        chain = replace(run.chain, test=test)
        return cls(chain, scores, run.datasets[0].labels, run.ignored)

    def __call__(self, rows: object) -> np.ndarray:
        data = read(rows, "rows", self.labels, min_rows=1, ignore=self.ignored)
        sample = self.chain.encode(data)
        with full_precision(CPU):
            chunks = (Chunk.read(sample, index, CPU) for index in sample.slices())
            return torch.cat([self.scores(chunk) for chunk in chunks]).numpy()


def _of_batch(score: NewRows, batch: Dataset, _: np.ndarray) -> list[np.ndarray]:
    return [score(batch)]


@dataclass
class ScoredRows:
    """Each sample's scores. Where the test held only some rows, they wait to be asked for."""

    score: NewRows | None = None
    samples: list[np.ndarray | Dataset] = field(default_factory=list)

    def of_new(self, rows: object) -> np.ndarray:
        if self.score is None:
            raise ValueError(_NO_WITNESS)
        return self.score(rows)

    def __getitem__(self, side: int) -> np.ndarray:
        if self.score is None:
            raise ValueError(_NO_WITNESS)
        if isinstance(rows := self.samples[side], Dataset):
            tags = np.broadcast_to(np.int8(0), len(rows))
            parts = rows.fold(partial(_of_batch, self.score), operator.add, tags)
            rows = self.samples[side] = np.concatenate(parts)
        return rows

    def __reduce__(self) -> tuple[type, tuple[NewRows | None, Sequence[np.ndarray]]]:
        """Keep the caller's data out of a pickle."""
        return ScoredRows, (self.score, [self[i] for i in range(len(self.samples))])
