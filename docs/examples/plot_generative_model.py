"""
A generative model against real data
====================================

A generator can miss a kind of row, invent one, or copy its training rows. Here a mixture of
Gaussians is fitted to some digits, and then given all three faults.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.mixture import GaussianMixture

import sklearn_encmmd as encmmd

rng = np.random.default_rng(0)
images, labels = load_digits().images, load_digits().target
order = rng.permutation(len(images))
train, held_out = images[order[:1200]], images[order[1200:]]


def generate(rows, n_components):
    pca = PCA(30, random_state=0)
    codes = pca.fit_transform(rows.reshape(-1, 64))
    mixture = GaussianMixture(n_components, random_state=0).fit(codes)
    pixels = pca.inverse_transform(mixture.sample(len(held_out))[0])
    pixels[pixels < 2] = 0  # Real digits have a clean background.
    return rng.permutation(pixels.clip(0, 16).round().reshape(-1, 8, 8))


def show(strips):
    """Draw up to ten images under each title."""
    size = 8, 1.1 * len(strips)
    _, axes = plt.subplots(
        len(strips), squeeze=False, figsize=size, layout="constrained"
    )
    for ax, (title, strip) in zip(axes.flat, strips, strict=True):
        ax.imshow(
            np.hstack(np.pad(strip[:10], [(0, 0), (0, 0), (1, 1)])), cmap="gray_r"
        )
        ax.set_title(title, loc="left", fontsize=10)
        ax.set_axis_off()


seen = train[labels[order[:1200]] != 0]  # It never learns the zeros,
faulty = generate(seen, 10)
faulty[:50] = faulty[:50].transpose(0, 2, 1)  # it lays some digits on their sides,
noisy = seen[:50] + rng.normal(0, 0.7, (50, 8, 8))
faulty[50:100] = noisy.clip(0, 16).round()  # and it repeats others with a little noise.

# %%
# Missing and invented modes
# --------------------------
# Compare the output with real rows that the model has never seen. Each finding knows its rows.
# Beside the two groups, others describe the mixture's own texture.
explanation = encmmd.explain_difference(held_out, faulty, random_state=0)
strips = []
for finding in explanation.findings:
    print(finding.summary)
    is_lost = finding.share_x > finding.share_y
    rows = held_out[finding.rows_x] if is_lost else faulty[finding.rows_y]
    strips.append((finding.summary, rows))
show(strips)

# %%
# Copying
# -------
# Copies look like real digits, so no finding is about them. They show only beside the
# training rows.
result = encmmd.copying_test(faulty, train, held_out, random_state=0)
print(result)
copies = faulty[[pair.generated for pair in result.pairs]]
originals = train[[pair.train for pair in result.pairs]]
show([("generated", copies), ("their training rows", originals)])

# %%
# The same mixture without the faults was fitted to the training rows too, but does not copy.
honest = generate(train, 10)
print(encmmd.copying_test(honest, train, held_out, random_state=0))

# %%
# Choosing between models
# -----------------------
# Any such mixture can be told from real digits, so the size of the gap matters more than the
# p-value. One fitted kernel puts all the models on one scale.
test = encmmd.GaussianMMDTest(bandwidth=15, random_state=0).fit(train)
models = {"one Gaussian": generate(train, 1), "ten Gaussians": honest}
for name, rows in models.items():
    mmd2, (low, high) = encmmd.mmd_distance(held_out, rows, test)
    print(f"{name:>13}: MMD² {mmd2:.4f} ({low:.4f} to {high:.4f})")

# %%
# The distances share the real rows, so their intervals cannot tell which model is the closer.
# The relative test allows for that.
print(encmmd.relative_test(held_out, honest, models["one Gaussian"], test))
