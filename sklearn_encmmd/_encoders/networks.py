"""The autoencoder's networks, and their training."""

import copy
import math
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d

from .._data.schema import ImageLayout
from .._memory import refuse_if_too_large
from .._progress import progress

_HIDDEN = 128


def shrink(images: Tensor, factor: int) -> Tensor:
    """Average square blocks of pixels. Those on the far edges may be smaller."""
    return avg_pool2d(images, factor, ceil_mode=True) if factor > 1 else images


class ScaledEncoder(nn.Module):
    """Map flat rows, in the data's own units, to codes."""

    shift: Tensor
    scale: Tensor

    def __init__(
        self,
        layers: nn.Module,
        layout: ImageLayout | None,
        size: int,
        downscale: int = 1,
    ):
        super().__init__()
        self.downscale = downscale
        self.layers = layers
        self.layout = layout
        self.register_buffer("shift", torch.empty(size, dtype=torch.float64))
        self.register_buffer("scale", torch.empty(size, dtype=torch.float64))

    def normalise(self, rows: Tensor) -> Tensor:
        """Scale rows to what the layers take, and the decoder gives back."""
        # Shift before rounding to the weights' precision, or an offset eats the data.
        dtype = next(self.parameters()).dtype
        if self.layout is None:
            return ((rows.flatten(1) - self.shift) / self.scale).to(dtype)
        images = shrink(self.layout.unflatten(rows), self.downscale)
        # All pixels have the same shift and scale.
        return ((images - self.shift[:1]) / self.scale[:1]).to(dtype)

    def denormalise(self, outputs: Tensor) -> Tensor:
        """Undo `normalise`, but for the detail that it has averaged away."""
        if layout := self.layout:
            for axis in 2, 3:
                outputs = outputs.repeat_interleave(self.downscale, axis)
            outputs = layout.flatten(outputs[..., : layout.height, : layout.width])
        return outputs * self.scale + self.shift

    def forward(self, rows: Tensor) -> Tensor:
        return self.layers(self.normalise(rows))


class Decoder(nn.Sequential):
    """Map codes to scaled rows."""


def build_networks(
    rows: Tensor,
    layout: ImageLayout | None,
    n_components: int,
    generator: torch.Generator,
    downscale: int,
) -> tuple[ScaledEncoder, Decoder]:
    """Return an untrained encoder and decoder, scaled to the flat `rows`."""
    size = rows.shape[1]
    # Two layers grow with the codes, as do their gradients and Adam's moments.
    refuse_if_too_large(
        32 * _HIDDEN * n_components,
        f"An autoencoder with {n_components:,} codes",
        "Lower n_components; 16 is the default.",
    )
    # Layers made on the meta device draw nothing from torch's global generator.
    with torch.device("meta"):
        if layout is None:
            down = _dense([size, _HIDDEN, _HIDDEN // 2, n_components])
            up = _dense([n_components, _HIDDEN // 2, _HIDDEN, size])
        else:
            down, up = _convolutional(layout.shrunk(downscale), n_components)
    encoder = ScaledEncoder(nn.Sequential(*down), layout, size, downscale)
    decoder = Decoder(*up)
    for network in encoder.layers, decoder:
        _initialise(network.float().to_empty(device="cpu"), generator)

    low, high = rows.amin(0).double(), rows.amax(0).double()
    if layout is None:
        # The moments are taken from 0 to 1, where no square can overflow.
        span = torch.where(high > low, high - low, 1.0)
        unit = (rows - low) / span
        encoder.shift.copy_(low + span * unit.mean(0))
        encoder.scale.copy_(torch.where(high > low, span * unit.std(0), 1.0))
    else:
        encoder.shift.fill_(low.min())
        encoder.scale.fill_(float(high.max() - low.min()) or 1.0)
        # Starting at the mean brightness saves the first few dozen steps.
        brightness = encoder.normalise(rows[:256]).mean().clamp(0.01, 0.99)
        bias = list(decoder.parameters())[-1]
        nn.init.constant_(bias, float(brightness.logit()))
    return encoder, decoder


def _dense(widths: list[int]) -> list[nn.Module]:
    layers: list[nn.Module] = []
    for n_in, n_out in pairwise(widths):
        layers += [nn.Linear(n_in, n_out), nn.ELU()]
    return layers[:-1]


def _convolutional(
    layout: ImageLayout, n_components: int
) -> tuple[list[nn.Module], list[nn.Module]]:
    """Halve the image at least three times, and until it is at most 4 × 4."""
    down: list[nn.Module] = []
    up: list[nn.Module] = []
    channels, height, width = layout.channels, layout.height, layout.width
    stage = 0
    while stage < 3 or max(height, width) > 4:
        wider = min(8 * 2**stage, 64)
        pad_h, extra_h, height = _halve(height, stage)
        pad_w, extra_w, width = _halve(width, stage)
        padding, extra = (pad_h, pad_w), (extra_h, extra_w)
        down += [nn.Conv2d(channels, wider, 3, 2, padding), nn.ELU()]
        activation = nn.ELU() if stage else nn.Sigmoid()
        doubling = nn.ConvTranspose2d(wider, channels, 3, 2, padding, extra)
        up = [doubling, activation, *up]
        channels, stage = wider, stage + 1
    flat = channels * height * width
    down += [nn.Flatten(), *_dense([flat, _HIDDEN, n_components])]
    unflatten = nn.Unflatten(1, (channels, height, width))
    return down, [*_dense([n_components, _HIDDEN, flat]), unflatten, *up]


def _halve(side: int, stage: int) -> tuple[int, int, int]:
    """Return a stride-2 layer's padding, its transpose's extra, and the new side."""
    # An odd side needs no padding; from the third layer on that gives 7 -> 3.
    padding = 0 if stage >= 2 and side >= 3 and side % 2 else 1
    halved, extra = divmod(side + 2 * padding - 3, 2)
    return padding, extra, halved + 1


def _initialise(network: nn.Module, generator: torch.Generator) -> None:
    """Draw weights of variance 1 / fan-in, which keeps ELU layers at unit scale."""
    for layer in network.modules():
        if isinstance(layer, nn.Linear | nn.Conv2d | nn.ConvTranspose2d):
            assert layer.bias is not None
            fan_in = layer.weight.numel() // len(layer.bias)
            nn.init.normal_(layer.weight, 0, 1 / math.sqrt(fan_in), generator)
            nn.init.zeros_(layer.bias)


def train(
    network: nn.Module,
    training: Tensor,
    validation: Tensor,
    *,
    n_epochs: int,
    batch_size: int,
    learning_rate: float,
    patience: int,
    generator: torch.Generator,
    verbose: int,
) -> tuple[list[float], list[float]]:
    """Run Adam, and return each epoch's training and validation loss.

    With validation rows, training stops after `patience` epochs without a better
    loss on them, and the network keeps its best weights.
    """
    optimiser = torch.optim.Adam(network.parameters(), lr=learning_rate, fused=True)
    losses: list[float] = []
    held_out: list[float] = []
    best_weights, best_epoch = None, 0

    def status() -> str:
        return f"loss {losses[-1]:.4g}"

    for epoch in progress(range(n_epochs), n_epochs, "Training", verbose, status):
        total = training.new_zeros(())
        order = torch.randperm(len(training), generator=generator, device="cpu")
        for indices in order.to(training.device).split(batch_size):
            batch = training[indices]
            loss = nn.functional.mse_loss(network(batch), batch)
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            total += loss.detach() * len(batch)
        losses.append(float(total) / len(training))
        if not math.isfinite(losses[-1]):
            raise ValueError(
                f"Training diverged in epoch {epoch + 1}. "
                f"Use a learning_rate below {learning_rate:g}."
            )
        if len(validation):
            held_out.append(_mean_loss(network, validation))
            if held_out[-1] <= held_out[best_epoch]:
                best_weights, best_epoch = copy.deepcopy(network.state_dict()), epoch
            elif epoch - best_epoch >= patience:
                break
    optimiser.zero_grad()
    if best_weights is not None:
        network.load_state_dict(best_weights)
    return losses, held_out


@torch.no_grad()
def _mean_loss(network: nn.Module, rows: Tensor) -> float:
    total = sum(float((network(b) - b).square().sum()) for b in rows.split(512))
    return total / rows.numel()
