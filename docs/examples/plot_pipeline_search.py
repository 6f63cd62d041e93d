"""
A bandwidth search, against the Gaussian baseline
=================================================

Nine blobs, which in Y are tilted. The median bandwidth spans several blobs and cannot see
inside one, so the baseline has no power. A search finds the scale of the change.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import sklearn_encmmd as encmmd

rng = np.random.default_rng(0)


def blobs(n, correlation):
    covariance = 0.03 * np.array([[1, correlation], [correlation, 1]])
    return rng.integers(3, size=(n, 2)) + rng.multivariate_normal([0, 0], covariance, n)


# %%
# Tune on some rows, and test others.
pipeline = make_pipeline(
    StandardScaler(),
    encmmd.EncoderKernelMMDTest("passthrough", bandwidth="median", random_state=0),
)
grid = {"encoderkernelmmdtest__bandwidth": [0.05, 0.1, 0.2, 0.5, 1, 2]}
search = GridSearchCV(pipeline, grid, cv=3)
search.fit(*encmmd.stack_samples(blobs(900, 0), blobs(900, 0.8)))
print(search.best_params_)

X, Y = blobs(4000, 0), blobs(4000, 0.8)
baseline = make_pipeline(StandardScaler(), encmmd.GaussianMMDTest())
for estimator in search, baseline:
    print(encmmd.two_sample_test(X[:400], Y[:400], estimator, random_state=0))

# %%
# The p-value at each bandwidth, the power at each size, and the kernels' spectra.
figure, axes = plt.subplots(1, 3, figsize=(11, 3.4), layout="constrained")
encmmd.BandwidthPathDisplay.from_estimator(
    pipeline, X[:400], Y[:400], random_state=0, ax=axes[0]
)
tests = {"tuned encoder kernel": search, "Gaussian": baseline}
curves = encmmd.power_curve(
    X, Y, tests, sample_sizes=[50, 150, 400], n_trials=30, random_state=0
)
encmmd.PowerCurveDisplay(curves).plot(axes[1])
for name, estimator in tests.items():
    encmmd.SpectrumDisplay(encmmd.kernel_spectrum(X[:500], estimator), name).plot(
        axes[2]
    )
encmmd.PowerCurveDisplay(
    encmmd.predict_power(X, Y, search, sample_sizes=range(50, 401, 25)), "predicted"
).plot(axes[1])
