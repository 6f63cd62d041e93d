"""
Digits, end to end
==================

Train an autoencoder on scikit-learn's 8 × 8 digits, run the tests on a true and a false
null, and see where the samples differ.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits
from sklearn.frozen import FrozenEstimator

import sklearn_encmmd as mmd

digits = load_digits()
order = np.random.default_rng(0).permutation(len(digits.images))
images, labels = digits.images[order], digits.target[order]

# %%
# The reference builds the kernels, and is not tested. ``same`` comes from X's
# distribution; ``different`` has only the digits 0 to 4.
reference, X, same = images[:900], images[900:1150], images[1150:1400]
different = images[1400:][labels[1400:] <= 4]

encoder = FrozenEstimator(
    mmd.Autoencoder(6, max_epochs=40, random_state=0).fit(reference)
)
tests = [
    mmd.EncoderKernelMMDTest(encoder, random_state=0),
    mmd.AnisotropicMMDTest(encoder, random_state=0),
    mmd.GaussianMMDTest(random_state=0),
    mmd.AggregatedMMDTest(encoder=encoder, random_state=0),
]
print(f"{'p-values':<22}{'same digits':>12}{'no 5 to 9':>12}")
for test in tests:
    test.fit(reference)
    pvalues = [test.test(X, Y).pvalue for Y in (same, different)]
    print(f"{type(test).__name__:<22}{pvalues[0]:>12.3f}{pvalues[1]:>12.3f}")

# %%
# The digits most typical of X should be those that Y lacks.
explanation = tests[0].explain(X, different)
print(f"\n{explanation}")
print("The digits most typical of X:", labels[900:1150][explanation.typical_of_x[:10]])

figure, axes = plt.subplot_mosaic(
    "ab;cc", figsize=(9, 5.6), height_ratios=[3, 2], layout="constrained"
)
mmd.NullDistributionDisplay(explanation.result).plot(axes["a"])
mmd.WitnessDisplay(explanation).plot(axes["b"])
mmd.ExamplesDisplay(explanation, X, different, n_examples=10).plot(axes["c"])
