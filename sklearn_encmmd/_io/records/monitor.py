"""A monitor's scores, what it keeps of its baseline, and its place in the stream."""

import numpy as np

from ..._data.columns import RawColumn
from ..._encoders.scores import Components, Leading, Level, Standardised
from ..._engine.codes import Encoder
from ..._estimators.single_kernel import SingleKernelTest
from ..._members.edges import Edges
from ..._members.summaries import ReconstructionError, Summaries
from ..._monitor.baseline import Checksums
from ..._monitor.martingale import Cells, Martingale
from ..._monitor.monitor import DriftMonitor
from ..._monitor.periods import Periods
from ..._monitor.scorer import Scorer
from ..._monitor.scores import KernelScores
from ..._monitor.stream import History, MonitorState, Rule, Stream
from ..._run.chain import Chain
from . import Record, pick
from .data import describe_schema, restore_schema
from .kernels import describe_kernel, restore_kernel

_STATE = "alarm n_rows evidence threshold alarm_at alarm_score"
_COLUMN = "label sample kind values levels is_text origin forced"


def describe_monitor(monitor: DriftMonitor) -> Record:
    chain, stream = Chain.of(monitor.test_), monitor._stream
    record = describe_schema(monitor._schema) | {
        "scores": [_describe_scores(view, chain) for view in monitor._scorer.views],
        "score_names": monitor._names,
        "cell_edges": monitor._cells.edges,
        "baseline_counts": monitor._start.below,
        "calibration": monitor._calibration,
        "ties": monitor._ties,
        "stream": {
            "state": pick(stream.state, _STATE),
            **pick(stream.rule, "endless gain"),
            "counts": stream.martingale.below,
            "wealth": stream.martingale.wealth,
            "history": pick(stream.history, "peaks stride"),
            "n_draws": stream.n_draws,
        },
    }
    if monitor._checksums:
        record["checksums"] = pick(monitor._checksums, "values chance")
    if monitor._periods:
        record["periods"] = pick(monitor._periods, "normal_scores summaries sizes")
        kept = monitor._kept
        record["rows"] = (
            [pick(c, _COLUMN) for c in kept] if isinstance(kept, list) else kept
        )
    return record


def restore_monitor(record: Record, monitor: DriftMonitor) -> None:
    chain, stream = Chain.of(monitor.test_), record["stream"]
    monitor._schema = restore_schema(record)
    monitor._scorer = Scorer([_restore_scores(s, chain) for s in record["scores"]])
    monitor._names = record["score_names"]
    monitor._cells = Cells(record["cell_edges"])
    monitor._start = Martingale(
        record["baseline_counts"], np.zeros_like(stream["wealth"])
    )
    monitor._calibration, monitor._ties = record["calibration"], record["ties"]
    monitor._checksums = monitor._periods = None
    if "checksums" in record:
        monitor._checksums = Checksums(**record["checksums"])
    if "periods" in record:
        monitor._periods = Periods(**record["periods"])
        rows = record["rows"]
        monitor._kept = (
            [RawColumn(**c) for c in rows] if isinstance(rows, list) else rows
        )
    state = MonitorState(**stream["state"])
    monitor._stream = Stream(
        Rule(state.threshold, stream["endless"], stream["gain"]),
        Martingale(stream["counts"], stream["wealth"], state.n_rows),
        History(**stream["history"], n_rows=state.n_rows),
        state,
        stream["n_draws"],
    )


def _describe_scores(view: Encoder, chain: Chain) -> Record:
    match view:
        case KernelScores(distances=distances):
            record = {"of": "affinities", **pick(view, "typical mixes")}
            for test in chain.tests:
                if isinstance(test, SingleKernelTest) and test._distances is distances:
                    return record | {"test": test}
            return record | {
                "between": _describe_scores(distances.encoder, chain),
                "kernel": describe_kernel(distances, has_references=False),
            }
        case Standardised():
            return {"of": "columns", **pick(view, "mean deviation")}
        case Leading(source=columns, count=count):
            return _describe_scores(columns, chain) | {
                "of": "first columns",
                "count": count,
            }
        case Level(scores=columns):
            return _describe_scores(columns, chain) | {"of": "mean of columns"}
        case Components(source=Edges() as edges):
            return {"of": "edges", **pick(edges, "low span"), **pick(view, "mean axes")}
        case Summaries():
            return {"of": "summaries", **pick(view, "low span")}
        case ReconstructionError():
            return {"of": "reconstruction error"}
    if not chain.sources or view is not chain.sources.encoder:
        raise TypeError(f"a monitor that watches a {type(view).__name__}")
    return {"of": "codes"}


def _restore_scores(record: Record, chain: Chain) -> Encoder:
    layout, sources = chain.memory.schema.layout, chain.sources
    match record["of"]:
        case "affinities":
            if "test" in record:
                distances = record["test"]._distances
            else:
                between = _restore_scores(record["between"], chain)
                distances = restore_kernel(record["kernel"], between)
            return KernelScores(distances, record["typical"], record["mixes"])
        case "columns":
            return Standardised(record["mean"], record["deviation"])
        case "first columns":
            columns = Standardised(record["mean"], record["deviation"])
            return Leading(columns, record["count"])
        case "mean of columns":
            return Level(Standardised(record["mean"], record["deviation"]))
        case "edges" if layout:
            edges = Edges(layout, record["low"], record["span"])
            return Components(edges, record["mean"], record["axes"])
        case "summaries" if layout:
            return Summaries(layout, record["low"], record["span"])
        case "reconstruction error" if sources and sources.error:
            return sources.error
        case "codes" if sources and sources.encoder:
            return sources.encoder
    raise KeyError(record["of"])
