"""
A generative model against real data
====================================

Mixtures of Gaussians are fitted to some digits, and their samples are compared with others.
All of them can be told from real digits, so the size of the gap matters more than the p-value.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.mixture import GaussianMixture

import sklearn_encmmd as encmmd

images = np.random.default_rng(0).permutation(load_digits().images)
training, real = images[:1200], images[1200:]
pca = PCA(20, random_state=0).fit(training.reshape(-1, 64))
codes = pca.transform(training.reshape(-1, 64))


def generate(n_components):
    mixture = GaussianMixture(n_components, random_state=0).fit(codes)
    pixels = pca.inverse_transform(mixture.sample(len(real))[0])
    return pixels.clip(0, 16).round().reshape(-1, 8, 8)


# %%
# One fitted kernel puts all the models on one scale.
test = encmmd.GaussianMMDTest(bandwidth=15, random_state=0).fit(training)
for n_components in 1, 3, 20:
    mmd2, (low, high) = encmmd.mmd_distance(real, generate(n_components), test)
    print(f"{n_components:>2} components: MMD² {mmd2:.4f} ({low:.4f} to {high:.4f})")

# %%
# The distances share the real rows, so their intervals cannot tell which model is the closer.
# The relative test allows for that.
print(encmmd.relative_test(real, generate(20), generate(3), test))

# %%
# The default test says what gives the best model away.
fake = generate(20)
explanation = encmmd.explain_difference(real, fake, random_state=0)
print(explanation.result)
figure, axes = plt.subplots(
    1, 2, figsize=(10, 2.6), width_ratios=[3, 1], layout="constrained"
)
encmmd.ExamplesDisplay(explanation, real, fake).plot(axes[0])
encmmd.AttributionDisplay(explanation).plot(axes[1])
