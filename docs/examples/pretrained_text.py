"""
Text, with a pretrained sentence encoder
========================================

Summaries of SciPy's functions, compared by their words and then through
``sentence-transformers/all-MiniLM-L6-v2``. The second needs the extra ``pretrained``.
"""

import inspect

import numpy as np
from scipy import linalg, signal, special, stats

import sklearn_encmmd as encmmd


def summaries(*modules):
    functions = [
        f for m in modules for _, f in inspect.getmembers(m, inspect.isfunction)
    ]
    lines = {inspect.getdoc(f).splitlines()[0] for f in functions if inspect.getdoc(f)}
    return np.random.default_rng(0).permutation(sorted(lines)).tolist()


# %%
# Two halves of one collection, with linear algebra mixed into the second.
texts = summaries(stats, signal, special)
X, Y = texts[:150], texts[150:265] + summaries(linalg)[:35]
print(encmmd.explain_difference(X, Y, random_state=0))

# %%
test = encmmd.EncoderKernelMMDTest(
    encmmd.PretrainedEncoder("sentence-transformers/all-MiniLM-L6-v2")
)
explanation = encmmd.explain_difference(X, Y, test, random_state=0)
print(explanation)
encmmd.ExamplesDisplay(explanation, X, Y).plot()
