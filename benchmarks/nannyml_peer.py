"""NannyML's estimates, with its defaults. `impact.py` runs this in NannyML's environment.

Each line of input is a JSON request, and gets one line of JSON in reply.
"""

import json
import os
import sys

import pandas as pd


def estimates(old, news, metrics):
    """Take tables with the labels in y and the model's output in p."""
    import nannyml

    old, news = pd.DataFrame(old), [pd.DataFrame(new) for new in news]
    options = {"y_true": "y", "metrics": metrics, "chunk_size": len(news[0])}
    features = [label for label in old if label not in ("y", "p")]
    new = pd.concat(news, ignore_index=True).drop(columns="y")
    if "accuracy" in metrics:
        old, new = (rows.assign(c=(rows["p"] > 0.5) * 1) for rows in (old, new))
        estimator = nannyml.CBPE(
            y_pred="c",
            y_pred_proba="p",
            problem_type="classification_binary",
            **options,
        )
    else:
        estimator = nannyml.DLE(
            features,
            y_pred="p",
            hyperparameters={"n_jobs": 1, "verbose": -1},
            **options,
        )
    result = estimator.fit(old).estimate(new).filter(period="analysis").to_df()
    names = "value", "lower_confidence_boundary", "upper_confidence_boundary"
    return {m: result[m][list(names)].to_numpy(float).tolist() for m in metrics}


if __name__ == "__main__":
    os.environ["NML_DISABLE_USAGE_LOGGING"] = "1"
    pd.options.future.infer_string = False  # NannyML needs text as NumPy arrays.
    replies, sys.stdout = sys.stdout, sys.stderr
    for line in sys.stdin:
        print(json.dumps(estimates(**json.loads(line))), file=replies, flush=True)
