"""Rewrite a manifest of format 1 or 2 as one of format 3.

This file is frozen. It works on JSON and imports nothing of ours, so that no change elsewhere
can alter what an old file means. Those formats hold each object's attributes by the names
that they had then, and format 1 differs from 2 only in having fewer classes.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

Node = Any  # a piece of JSON

_RENAMED = (
    *("_distances", "_linearised", "_views", "_names"),
    *("_cells", "_start", "_ties", "_mode", "_stream"),
)
_TABLE_VIEWS = {
    **{"ranks": 6.0, "gaussian": 2.5, "means": 1.5, "columns": 1.5, "rows": 1.5},
    **{"neighbourhoods": 1.0, "shapes": 0.5, "correlations": 1.25, "codes": 6.0},
}
_IMAGE_VIEWS = {
    **{"gaussian": 1.5, "codes": 1.5, "edges": 1.5},
    **{"neighbourhoods": 3.0, "summaries": 2.0, "pixels": 0.5},
}
_MONITOR_STATE = "alarm", "n_rows", "evidence", "threshold", "alarm_at", "alarm_score"


def upgrade(instances: list[Node], arrays: Mapping[str, np.ndarray]) -> None:
    """Change a table of instances in place. Records that nothing refers to are left."""
    table = _Table(instances)
    for record in list(instances):  # each comes after those that it refers to
        kind, fields = record["class"], record["attributes"]["items"]
        if kind == "Fingerprints":
            fields["n_rows"] = len(arrays[fields["prints"]["name"]])
        elif kind == "Stream":
            state = dict(zip(_MONITOR_STATE, fields["state"]["value"], strict=True))
            fields["state"] = table.add("MonitorState", **state)
        elif "_columns" in fields:  # one of our estimators, fitted
            _upgrade_estimator(kind, fields, table)


class _Table:
    def __init__(self, instances: list[Node]):
        self.instances = instances

    def add(self, kind: str, /, **fields: Node) -> Node:
        self.instances.append(
            {"class": kind, "attributes": {"type": "dict", "items": fields}}
        )
        return {"type": "instance", "index": len(self.instances) - 1}

    def kind(self, node: Node) -> str | None:
        return (
            self.instances[node["index"]]["class"] if isinstance(node, dict) else None
        )

    def fields(self, node: Node) -> dict[str, Node]:
        return self.instances[node["index"]]["attributes"]["items"]

    def unfrozen(self, node: Node) -> Node:
        return (
            self.fields(node)["estimator"]
            if self.kind(node) == "FrozenEstimator"
            else node
        )


def _upgrade_estimator(kind: str, fields: dict[str, Node], table: _Table) -> None:
    for name in fields.keys() & _RENAMED:
        fields[name[1:]] = fields.pop(name)
    shape = fields.pop("_row_shape", _tuple(fields["n_features_in_"]))
    if kind == "DriftMonitor":
        test = table.fields(table.unfrozen(fields["test_"]))
        if "steps" not in test:
            shape = table.fields(table.fields(test["memory"])["schema"])["row_shape"]
    schema = table.add("Schema", labels=fields.pop("_columns"), row_shape=shape)
    if kind == "DriftMonitor":
        fields["schema"] = schema
    elif kind == "Autoencoder":
        fields |= {"schema": schema, "fingerprints": fields.pop("_fingerprints")}
    else:
        fields["memory"] = table.add(
            "Memory",
            schema=schema,
            representation=table.add("AsNumbers"),
            scale=fields.pop("_scale"),
            fingerprints=fields.pop("_fingerprints"),
            notes=_tuple(),
        )
    if kind == "AggregatedMMDTest":
        tests = fields.pop("named_tests_")["items"]
        weights = dict(zip(tests, fields.pop("_weights"), strict=True))
        if defaults := fields.pop("_defaults"):
            _add_views(fields, table.fields(defaults), tests, weights, table)
        fields["tests_"] = [_tuple(name, test) for name, test in tests.items()]
        fields["weights_"] = {"type": "dict", "items": weights}


def _add_views(
    owner: dict[str, Node],
    defaults: dict[str, Node],
    tests: dict[str, Node],
    weights: dict[str, float],
    table: _Table,
) -> None:
    """Make estimators of the default members that were none."""
    public = engine = error = None
    if defaults["encoder"]:
        fitted = table.fields(defaults["encoder"])
        public, engine = fitted["public"], fitted["core"]
    else:
        for test in tests.values():
            table.fields(test).update(encoder="standardize", encoder_="standardize")
    if table.kind(trained := table.unfrozen(public)) == "Autoencoder":
        networks = {
            name: table.fields(trained)[f"{name}_"] for name in ("encoder", "decoder")
        }
        error = table.add("ReconstructionError", codes_of=engine, **networks)
    sources = table.add(
        "Sources", layout=defaults["layout"], encoder=engine, error=error
    )
    shared = {name: owner[name] for name in ("memory", "n_features_in_")}
    possible = {
        "correlations": owner["n_features_in_"] > 1,
        "codes": engine is not None,
    }
    for view, weight in (_IMAGE_VIEWS if defaults["layout"] else _TABLE_VIEWS).items():
        if possible.get(view, True):
            tests[view] = table.add(
                "ViewMMDTest", view=view, encoder_=public, sources=sources, **shared
            )
            weights[view] = weight


def _tuple(*items: Node) -> Node:
    return {"type": "tuple", "value": list(items)}
