"""
Your own encoder, against the Gaussian test
===========================================
"""

import numpy as np
import torch
from sklearn.datasets import load_digits
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import MaxAbsScaler

import sklearn_encmmd as encmmd

rng = np.random.default_rng(0)
reference, X, Y = np.split(rng.permutation(load_digits().data), [500, 1200])
Y = np.clip(Y + rng.normal(0, 1, Y.shape), 0, 16)  # a little noise

torch.manual_seed(0)  # Train an encoder on rows that will not be tested.
encoder = torch.nn.Sequential(torch.nn.Linear(64, 8), torch.nn.Tanh())
network = torch.nn.Sequential(encoder, torch.nn.Linear(8, 64))
optimiser = torch.optim.Adam(network.parameters(), 0.01)
for rows in [torch.Tensor(reference) / 16] * 300:
    optimiser.zero_grad()
    (network(rows) - rows).square().mean().backward()
    optimiser.step()

# Tune each test on some rows, and compare them on the others.
tests = {"GaussianMMDTest": encmmd.GaussianMMDTest()}
for kind in encmmd.EncoderKernelMMDTest, encmmd.AnisotropicMMDTest:
    steps = [("scale", MaxAbsScaler()), ("test", kind(encoder, random_state=0))]
    search = GridSearchCV(Pipeline(steps), {"test__bandwidth_scale": [0.5, 1, 2]}, cv=2)
    tests[kind.__name__] = search.fit(*encmmd.stack_samples(X[:150], Y[:150]))
curves = encmmd.power_curve(X[150:], Y[150:], tests, n_trials=20, random_state=0)
print(curves.to_frame().round(2))
encmmd.PowerCurveDisplay(curves).plot()
