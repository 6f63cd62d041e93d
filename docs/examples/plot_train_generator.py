"""
Training a generator of digits
==============================

A fitted test is a loss too. The generator below never sees a pixel-wise error or an adversary:
it only makes the MMD² between its images and real ones smaller.
"""

import matplotlib.pyplot as plt
import numpy as np
import torch
from sklearn.datasets import load_digits
from torch import nn

import sklearn_encmmd as encmmd

images = torch.Tensor(np.random.default_rng(0).permutation(load_digits().images) / 16)
training, held_out = images[:1400], images[1400:]

# %%
# The median bandwidth would match little more than the mean digit, so we narrow it. The
# mollifier keeps the generator from hiding noise where the encoder does not look.
test = encmmd.EncoderKernelMMDTest(
    encmmd.Autoencoder(8, max_epochs=30),
    bandwidth_scale=0.2,
    mollifier=2,
    random_state=0,
)
loss = test.fit(training).as_loss()

torch.manual_seed(0)
generator = nn.Sequential(
    *(nn.Linear(8, 128), nn.ELU(), nn.Linear(128, 128), nn.ELU()),
    *(nn.Linear(128, 64), nn.Sigmoid(), nn.Unflatten(1, (8, 8))),
)
# The gradients of an MMD² are small, and Adam's usual eps would damp them.
optimiser = torch.optim.Adam(generator.parameters(), 0.003, eps=1e-12)
for step in range(601):
    fake = generator(torch.randn(256, 8))
    if step % 200 == 0:
        print(f"step {step:>3}: MMD² to held-out digits {loss(held_out, fake):.2e}")
    optimiser.zero_grad()
    loss(training[torch.randint(1400, [256])], fake).backward()
    optimiser.step()

# %%
figure, axes = plt.subplots(2, figsize=(8, 1.8), layout="constrained")
for ax, (title, batch) in zip(
    axes, [("real", held_out), ("generated", fake)], strict=True
):
    spaced = nn.functional.pad(batch[:16].detach(), (1, 1, 1, 1))
    ax.imshow(torch.cat(list(spaced), 1), cmap="gray_r")
    ax.set(title=title, xticks=[], yticks=[])
