"""Rewrite a manifest of format 3 as one of format 4.

This file is frozen. It works on JSON and imports nothing of ours, so that no change elsewhere
can alter what an old file means. Format 3 holds a graph of the private classes of its day,
which are folded here into the records of the estimators that held them.
"""

import json
from typing import Any

Node = Any  # a piece of JSON
Fields = dict[str, Node]

_TESTS = {
    *("AggregatedMMDTest", "AnisotropicMMDTest", "EncoderKernelMMDTest"),
    *("GaussianMMDTest", "ViewMMDTest"),
}
_ESTIMATORS = {*_TESTS, "Autoencoder", "DriftMonitor", "PretrainedEncoder"}
_PRIVATE_FIELDS = {
    *("memory", "replaced", "distances", "linearised", "sources", "schema"),
    *("fingerprints", "views", "names", "cells", "start", "ties", "mode", "stream"),
    *("gain", "calibration", "checksums", "periods", "kept"),
}
_ENCODINGS = {
    "Encoder": ("passthrough",),
    "AlreadyEncoded": ("raw rows",),
    "Standardised": ("standardize", "mean", "deviation"),
    "ModelCodes": ("model", "shape", "axes"),
}


def upgrade(instances: list[Node]) -> None:
    """Change a table of instances in place. Entries that nothing refers to are left."""
    old = _Format3(instances)
    for index, entry in enumerate(old.instances):
        if entry["class"] in _ESTIMATORS:
            instances[index] = old.estimator(
                entry["class"], entry["attributes"]["items"]
            )
        elif entry["class"] == "module" and "layers" in entry["attributes"]["items"]:
            fields = dict(entry["attributes"]["items"])
            del fields["classes"]
            if "layout" in fields:
                fields["image"] = old.flat(fields.pop("layout"))
                fields.setdefault("downscale", 1)
            instances[index] = {"class": "module", "attributes": _record(fields)}


class _Format3:
    """Reads the old entries, and adds the shared records to the new table."""

    def __init__(self, upgraded: list[Node]):
        self.instances, self.upgraded = list(upgraded), upgraded
        self.shared: dict[str | int, Node] = {}
        self.kernel_owners = {
            fields["distances"]["index"]: {"type": "instance", "index": index}
            for index, entry in enumerate(self.instances)
            if entry["class"] in _TESTS
            and "distances" in (fields := entry["attributes"]["items"])
        }

    def kind(self, node: Node) -> str:
        return self.instances[node["index"]]["class"]

    def fields(self, node: Node) -> Fields:
        return self.instances[node["index"]]["attributes"]["items"]

    def flat(self, node: Node) -> Node:
        """Return an instance that refers to no other as a record with the same fields."""
        return node and _record(self.fields(node))

    def share(self, key: str | int, fields: Fields) -> Node:
        if key not in self.shared:
            self.shared[key] = {"type": "instance", "index": len(self.upgraded)}
            self.upgraded.append({"shared": _record(fields)})
        return self.shared[key]

    def estimator(self, kind: str, fields: Fields) -> Node:
        # A test's calibration is a parameter, and a monitor's is not.
        private = _PRIVATE_FIELDS - ({"calibration"} if kind in _TESTS else set())
        record = {n: v for n, v in fields.items() if n.endswith("_") or n == "replaced"}
        parameters = {n: v for n, v in fields.items() if n not in {*record, *private}}
        if kind == "AggregatedMMDTest":
            # It had no budget, and is to give the same answers.
            parameters["max_rows"] = None
        if "memory" in fields:
            record |= self.test(fields)
        elif "stream" in fields:
            record |= self.monitor(fields)
        elif "fingerprints" in fields:
            record |= self.schema(fields["schema"])
            record["fingerprints"] = self.flat(fields["fingerprints"])
        return {
            "class": kind,
            "parameters": _record(parameters),
            "attributes": _record(record),
        }

    def schema(self, node: Node) -> Fields:
        return _pick(self.fields(node), "labels", "row_shape") | {"image": None}

    def test(self, fields: Fields) -> Fields:
        record, engine = {"data": self.data(fields)}, None
        if "sources" in fields:
            sources = self.fields(fields["sources"])
            engine = sources["encoder"]
            if sources["layout"]:  # Only a view knew that flat rows were images.
                data = self.upgraded[record["data"]["index"]]["shared"]["items"]
                data["image"] = self.flat(sources["layout"])
        elif "distances" in fields:
            engine = self.fields(fields["distances"])["encoder"]
            takes_rows = self.kind(engine) == "Encoder"
            record["linearised"] = takes_rows and fields["encoder_"] != "passthrough"
            engine = fields["linearised"] if record["linearised"] else engine
            record["kernel"] = self.kernel(fields["distances"])
        record["encoding"] = engine and self.share(
            engine["index"], self.encoding(engine)
        )
        return record

    def data(self, test: Fields) -> Node:
        memory = self.fields(test["memory"])
        record: Fields = self.schema(memory["schema"]) | {
            "numbers": _record(self.numbers(memory["representation"])),
            "scale": self.flat(memory["scale"]),
            "fingerprints": self.flat(memory["fingerprints"]),
            "notes": [self.flat(note) for note in memory["notes"]["value"]],
        }
        match self.kind(memory["representation"]):
            case "AsNumbers":
                record["image"] = _image(record["row_shape"]["value"])
            case "PictureEncoding":
                size = self.fields(memory["representation"])
                record["image"] = _image(
                    [size["channels"], size["height"], size["width"]]
                )
            case "ModelInputs":
                record["image"] = _image(
                    self.fields(test["linearised"])["shape"]["value"]
                )
        # Formats 1 and 2 gave each member a copy, so equal records are made one.
        return self.share(json.dumps(record), record)

    def numbers(self, node: Node) -> Fields:
        fields = self.fields(node)
        match self.kind(node):
            case "AsNumbers":
                return {"from": "numbers"}
            case "ByTransformer":
                return {"from": "transformer", **fields}
            case "ModelInputs":
                return {"from": "preprocessing", "model": fields["encoder"]}
            case "PictureEncoding":
                return {"from": "pixels", "size": _record(fields)}
        columns: list[Fields] = []
        for name, reading, code in zip(
            fields["names"], fields["types"], fields["codes"], strict=True
        ):
            reading = _record({"unit": None} | self.fields(reading))
            columns.append(column := {"name": name, "reading": reading})
            if self.kind(code) == "LevelCode":
                column["indicators"] = _record(
                    _pick(self.fields(code), "missing", "others")
                )
            else:
                column["number"] = self.flat(code)
        for place, code in fields["topics"].get("value", []):
            text = self.fields(code)
            columns[place]["vocabularies"] = list(map(self.flat, text["vocabularies"]))
            columns[place]["topics"] = text["axes"]
        records = list(map(_record, columns))
        return {"from": "table", "columns": records, "rescaled": fields["rescaled"]}

    def encoding(self, node: Node) -> Fields:
        kind, fields = self.kind(node), self.fields(node)
        if kind == "FunctionEncoder":
            return {
                "by": "transformer",
                "shape": self.fields(fields["function"])["shape"],
            }
        if kind != "ModuleEncoder":
            by, *names = _ENCODINGS[kind]
            return {"by": by, **_pick(fields, *names)}
        if fields["examples"] is None:
            return {"by": "autoencoder"}
        is_image = fields["shape"]["type"] == "instance"
        return {
            "by": "module",
            "shape": None if is_image else fields["shape"],
            "image": self.flat(fields["shape"]) if is_image else None,
            **_pick(fields, "dtype", "examples"),
            "codes": self.instances[node["index"]]["probe"],
        }

    def kernel(self, node: Node, **extras: Node) -> Node:
        distances = self.fields(node)
        record = dict(self.fields(distances["kernel"]))
        record |= self.fields(record.pop("frame"))
        record |= {"codes": record.pop("points"), "resolution": distances["resolution"]}
        if "inputs" in distances:
            record["mollifier"] = self.kernel(
                distances["inputs"], weight=distances["weight"]
            )
        return _record(record | extras)

    def monitor(self, fields: Fields) -> Fields:
        stream = self.fields(fields["stream"])
        martingale = self.fields(stream["martingale"])
        history = self.fields(stream["history"])
        views: list[Node] = []
        for view in fields["views"]:
            views += (
                self.fields(view)["views"] if self.kind(view) == "Joined" else [view]
            )
        record = self.schema(fields["schema"]) | {
            "scores": [_record(self.scores(view)) for view in views],
            "score_names": fields["names"],
            "cell_edges": self.fields(fields["cells"])["edges"],
            "baseline_counts": self.fields(fields["start"])["below"],
            "calibration": fields.get("calibration"),
            "ties": fields["ties"],
            "stream": _record(
                {
                    "state": self.flat(stream["state"]),
                    "endless": fields["mode"]["value"][1],
                    "gain": fields.get("gain", 1.0),
                    "counts": martingale["below"],
                    "wealth": martingale["wealth"],
                    "history": _record(_pick(history, "peaks", "stride")),
                    "n_draws": stream["n_draws"],
                }
            ),
        }
        if fields.get("checksums"):
            record["checksums"] = self.flat(fields["checksums"])
        if fields.get("periods"):
            record["periods"], kept = self.flat(fields["periods"]), fields["kept"]
            record["rows"] = (
                list(map(self.flat, kept)) if isinstance(kept, list) else kept
            )
        return record

    def scores(self, node: Node) -> Fields:
        fields = self.fields(node)
        match self.kind(node):
            case "KernelScores":
                record = {"of": "affinities", **_pick(fields, "typical", "mixes")}
                if test := self.kernel_owners.get(fields["distances"]["index"]):
                    return record | {"test": test}
                between = self.scores(self.fields(fields["distances"])["encoder"])
                kernel = self.kernel(fields["distances"])
                return record | {"between": _record(between), "kernel": kernel}
            case "Standardised":
                return {"of": "columns", **fields}
            case "Leading":
                columns = self.fields(fields["source"])
                return {"of": "first columns", **columns, "count": fields["count"]}
            case "Level":
                return {"of": "mean of columns", **self.fields(fields["scores"])}
            case "Components":
                edges = _pick(self.fields(fields["source"]), "low", "span")
                return {"of": "edges", **edges, **_pick(fields, "mean", "axes")}
            case "Summaries":
                return {"of": "summaries", **_pick(fields, "low", "span")}
            case "ReconstructionError":
                return {"of": "reconstruction error"}
        return {"of": "codes"}


def _image(shape: list[int]) -> Node:
    """Read (H, W), (C, H, W) or (H, W, C) as an image, if it has 4 × 4 pixels or more."""
    if len(shape) not in (2, 3):
        return None
    channels, height, width = [1, *shape][-3:]
    if channels_last := width <= 4 < channels:
        height, width, channels = shape
    if min(height, width) < 4:
        return None
    sides = {"channels": channels, "height": height, "width": width}
    return _record(sides | {"channels_last": channels_last})


def _pick(fields: Fields, *names: str) -> Fields:
    return {name: fields[name] for name in names}


def _record(fields: Fields) -> Node:
    return {"type": "dict", "items": fields}
