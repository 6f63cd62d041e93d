"""Train an autoencoder on its reconstruction error."""

import copy
import math

import torch
from torch import Tensor, nn

from .._backend.progress import progress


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
