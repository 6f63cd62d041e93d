"""
Text, with a pretrained sentence encoder
========================================

Summaries of SciPy's functions, compared through ``sentence-transformers/all-MiniLM-L6-v2``.
This needs ``pip install sentence-transformers``.
"""

import inspect

import numpy as np
from scipy import linalg, signal, special, stats
from sentence_transformers import SentenceTransformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import sklearn_encmmd as mmd

rng = np.random.default_rng(0)


def summaries(*modules):
    functions = [
        f for m in modules for _, f in inspect.getmembers(m, inspect.isfunction)
    ]
    lines = {inspect.getdoc(f).splitlines()[0] for f in functions if inspect.getdoc(f)}
    return rng.permutation(sorted(lines)).tolist()


model = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2")
embed = FunctionTransformer(lambda texts: model.encode(list(texts)))
pipeline = make_pipeline(embed, mmd.AggregatedMMDTest())

# %%
# Two halves of one collection, and then with linear algebra mixed into the second.
texts = summaries(stats, signal, special)
X, Y = texts[:150], texts[150:300]
print(mmd.two_sample_test(X, Y, pipeline, random_state=0))

Y = Y[:115] + summaries(linalg)[:35]
explanation = mmd.explain_difference(X, Y, pipeline, random_state=0)
print(explanation.result, "Most typical of Y:", sep="\n")
for row in explanation.typical_of_y[:5]:
    print(" ", Y[row])
