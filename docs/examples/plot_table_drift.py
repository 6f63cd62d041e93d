"""
Drift in a real table
=====================

The Wisconsin breast cancer data (Wolberg, Street and Mangasarian), with a fault planted in
half of it: one instrument reads 15% high, and one field is often left empty.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_breast_cancer

import sklearn_encmmd as encmmd

cancer = load_breast_cancer(as_frame=True)
table = cancer.data.assign(diagnosis=cancer.target_names[cancer.target])
table = table.sample(frac=1, random_state=0)
before, after = table[:300], table[300:].copy()

# %%
# Categories, missing cells and mixed scales need no preparation.
after["mean symmetry"] *= 1.15
after.loc[np.random.default_rng(0).random(len(after)) < 0.3, "texture error"] = np.nan
explanation = encmmd.explain_difference(before, after, random_state=0)
print(explanation)

# %%
# A bad join changes no column by itself, but a finding shows it. The running number would tell
# the halves apart whatever else they held, so it is left out.
numbered = table.assign(number=range(len(table)))
joined = numbered[300:].assign(diagnosis=np.roll(table["diagnosis"][300:], 1))
print(
    encmmd.explain_difference(numbered[:300], joined, ignore="number", random_state=0)
)

# %%
# A monitor sees the same rows arrive ten at a time, with the instrument failing at row 100.
stream = table[300:].copy()
stream.loc[stream.index[100:], "mean symmetry"] *= 1.15
monitor = encmmd.DriftMonitor(random_state=0).fit(before)
for start in range(0, len(stream), 10):
    state = monitor.update(stream[start : start + 10])
print(state)

figure, axes = plt.subplots(1, 2, figsize=(10, 3.6), layout="constrained")
encmmd.AttributionDisplay(explanation).plot(axes[0])
encmmd.MonitorDisplay(monitor).plot(axes[1])
