"""
Digits, end to end
==================

Train an autoencoder on scikit-learn's 8 × 8 digits, compare the thesis's two tests with the
Gaussian test, and see where two samples differ.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy.ndimage import gaussian_filter
from sklearn.datasets import load_digits
from sklearn.frozen import FrozenEstimator

import sklearn_encmmd as encmmd

digits = load_digits()
order = np.random.default_rng(0).permutation(len(digits.images))
images, labels = digits.images[order], digits.target[order]

# %%
# The reference builds the kernels, and is not tested.
reference, X, Y = images[:700], images[700:1300], images[1300:]
encoder = FrozenEstimator(
    encmmd.Autoencoder(6, max_epochs=40, random_state=0).fit(reference)
)
tests = {
    "encoder": encmmd.EncoderKernelMMDTest(encoder, random_state=0).fit(reference),
    "anisotropic": encmmd.AnisotropicMMDTest(encoder, random_state=0).fit(reference),
    "Gaussian": encmmd.GaussianMMDTest(random_state=0).fit(reference),
}

# %%
# How often does each test notice that Y is slightly blurred? The level is how often it rejects
# two draws from X, and should be near 0.05.
blurred = gaussian_filter(Y, (0, 0.4, 0.4))
print("Slightly blurred digits, 40 draws:")
print(
    encmmd.power_curve(
        X, blurred, tests, sample_sizes=[100], n_trials=40, random_state=0
    )
)

# %%
# Now Y has only the digits 0 to 4. Those most typical of X should be the ones that it lacks.
X, Y = X[:250], Y[labels[1300:] <= 4]
explanation = tests["encoder"].explain(X, Y)
print(f"\nNo digits from 5 to 9:\n{explanation}")
print("The digits most typical of X:", labels[700:][explanation.typical_of_x[:10]])

figure, axes = plt.subplot_mosaic(
    "ab;cc", figsize=(9, 5.6), height_ratios=[3, 2], layout="constrained"
)
encmmd.NullDistributionDisplay(explanation.result).plot(axes["a"])
encmmd.WitnessDisplay(explanation).plot(axes["b"])
encmmd.ExamplesDisplay(explanation, X, Y, n_examples=10).plot(axes["c"])
