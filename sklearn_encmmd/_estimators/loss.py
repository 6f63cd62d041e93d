"""A fitted test's Algorithm 1, as a torch module to train with."""

from dataclasses import replace

import torch
from torch import Tensor, nn

from .. import mmd
from .._encoders.modules import ModuleEncoder, copy_module
from .._encoders.scores import Standardised
from .._engine.anisotropic import JacobianKernel
from .._engine.codes import Encoder, FunctionEncoder, NoJacobiansError
from .._engine.pool import Chunk
from .._engine.references import FittedKernel, Mollified

NO_GRADIENTS = (
    "as_loss needs gradients from the codes to the rows, but {}. Fit the test on arrays of "
    "numbers, with a torch module, an Autoencoder or a linear map such as PCA as its encoder."
)


class MMDLoss(nn.Module):
    """The MMD² between two batches. It has no parameters to train."""

    references: Tensor
    jacobians: Tensor | None

    def __init__(self, fitted: FittedKernel):
        super().__init__()
        distances, points = fitted.distances, fitted.points
        flat = Chunk(points.reshape(len(points), -1).copy())
        references = torch.from_numpy(flat.rows)
        kernel, jacobians = distances.kernel, None
        self.encoder = _differentiable(distances.encoder, flat)
        if isinstance(kernel, JacobianKernel) and len(kernel.jacobians) == 1:
            self.encoder = _Linear(kernel.jacobians[0], flat)
        elif isinstance(kernel, JacobianKernel):
            jacobians = kernel.jacobians.to(references.dtype, copy=True)
        self.register_buffer("references", references)
        self.register_buffer("jacobians", jacobians)
        (self.bandwidth,) = fitted.bandwidths
        # The mollifier is a Gaussian window around each point, and this is its bandwidth.
        self.window = None
        if isinstance(distances, Mollified):
            units = distances.inputs.kernel.unit / kernel.unit
            self.window = self.bandwidth * units / distances.weight**0.5
        self.eval().requires_grad_(False)

    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        return mmd.empirical_mmd(self._affinities(x, "x"), self._affinities(y, "y"))

    def train(self, mode: bool = True) -> "MMDLoss":
        """Keep the encoder in eval mode, also within a module that is being trained."""
        self.training = mode
        return self

    def _affinities(self, batch: Tensor, name: str) -> Tensor:
        rows, width = torch.as_tensor(batch), self.references.shape[1]
        if rows.ndim < 2 or not len(rows) or rows[0].numel() != width:
            raise ValueError(
                f"{name} must be a batch of rows with {width:,} values each, as in fit; got "
                f"shape {tuple(rows.shape)}."
            )
        dtype = torch.promote_types(rows.dtype, self.references.dtype)
        rows, references = rows.flatten(1).to(dtype), self.references.to(dtype)
        codes, points = self.encoder(rows).to(dtype), self.encoder(references).to(dtype)
        if self.jacobians is None:
            affinities = mmd.encoder_affinities(codes, points, self.bandwidth)
        else:
            affinities = mmd.anisotropic_affinities(
                codes, points, self.jacobians.to(dtype), self.bandwidth
            )
        if self.window is None:
            return affinities
        return affinities * mmd.encoder_affinities(rows, references, self.window)


def _differentiable(encoder: Encoder, points: Chunk) -> nn.Module:
    """Return a module from flat rows to the encoder's codes, give or take a constant."""
    if type(encoder) is Encoder:
        return nn.Identity()
    if isinstance(encoder, Standardised):
        return _Linear(1 / encoder.deviation, points)
    if not isinstance(encoder, ModuleEncoder | FunctionEncoder):
        raise ValueError(NO_GRADIENTS.format("this encoder does its own preprocessing"))
    try:
        if isinstance(encoder, FunctionEncoder):
            return _Linear(encoder.jacobians(points, verbose=0)[0], points)
        return _Network(encoder, points)
    except NoJacobiansError as error:
        raise ValueError(NO_GRADIENTS.format("this encoder has none")) from error


class _Linear(nn.Module):
    """A matrix, or a factor for each column, applied to rows less their usual value."""

    origin: Tensor
    slopes: Tensor

    def __init__(self, slopes: Tensor, points: Chunk):
        super().__init__()
        self.register_buffer("origin", torch.from_numpy(points.rows.mean(0)))
        self.register_buffer("slopes", slopes.to(self.origin.dtype, copy=True))

    def forward(self, rows: Tensor) -> Tensor:
        rows, slopes = rows - self.origin, self.slopes.to(rows.dtype)
        return rows * slopes if slopes.ndim == 1 else rows @ slopes.T


class _Network(nn.Module):
    """A copy of a test's module, which is given rows in the form that it takes."""

    def __init__(self, encoder: ModuleEncoder, points: Chunk):
        super().__init__()
        self.module = copy_module(encoder.module)
        self.adapter = replace(encoder, module=self.module)
        probe = torch.from_numpy(points.rows[:2]).clone().requires_grad_()
        with torch.enable_grad():
            if not (encoder.dtype.is_floating_point and self(probe).requires_grad):
                raise NoJacobiansError

    def forward(self, rows: Tensor) -> Tensor:
        # The weights' precision changes when the user calls double() or float().
        weights = filter(torch.is_floating_point, self.parameters())
        adapter = replace(self.adapter, dtype=next(weights, rows).dtype)
        return adapter.forward(self.module, rows)
