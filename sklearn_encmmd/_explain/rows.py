"""The witness at each row, and each row's place in a plane."""

import copy
import operator
from dataclasses import dataclass, replace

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
class ScoredRows:
    """The scores of each sample's rows, and of new rows in any container.

    They are kept and made on the CPU, as an explanation may outlive the GPU that made it.
    """

    chain: Chain
    scores: Scores
    labels: Labels | None
    ignored: Labels
    # A sample of which the test held only some rows is scored when it is first asked for.
    samples: list[np.ndarray | Dataset]

    @classmethod
    def of(
        cls, run: Run, scores: Scores, samples: list[np.ndarray | Dataset]
    ) -> "ScoredRows":
        test = copy.copy(run.chain.test)
        # The fitted `encoder_` is on the CPU, but the user's own module may not be.
        test.device = test.encoder = None
        if run.pool.resources.device != CPU:
            scores = copy_to_cpu(scores)
        chain = replace(run.chain, test=test)
        return cls(chain, scores, run.datasets[0].labels, run.ignored, samples)

    def of_new(self, rows: object) -> np.ndarray:
        data = read(rows, "rows", self.labels, min_rows=1, ignore=self.ignored)
        sample = self.chain.encode(data)
        with full_precision(CPU):
            chunks = (Chunk.read(sample, index, CPU) for index in sample.slices())
            return torch.cat([self.scores(chunk) for chunk in chunks]).numpy()

    def __getitem__(self, side: int) -> np.ndarray:
        if isinstance(rows := self.samples[side], Dataset):
            # Workers are sent this function, so it must not hold the samples.
            score = replace(self, samples=[])._of_batch
            parts = rows.fold(
                score, operator.add, np.broadcast_to(np.int8(0), len(rows))
            )
            rows = self.samples[side] = np.concatenate(parts)
        return rows

    def _of_batch(self, batch: Dataset, _: np.ndarray) -> list[np.ndarray]:
        return [self.of_new(batch)]

    def __getstate__(self) -> dict[str, object]:
        """Keep the caller's data out of a pickle."""
        return vars(self) | {"samples": [self[i] for i in range(len(self.samples))]}
