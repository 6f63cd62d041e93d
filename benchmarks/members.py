"""What each default member adds: the power with it, less the power without it.

All members are evaluated on the same splits, so one run of a trial gives the p-value of
every subset of them. Trials are saved in benchmarks/.cache.
"""

import argparse
import warnings
import zlib

import joblib
import numpy as np
from sklearn.frozen import FrozenEstimator

from sklearn_encmmd import AggregatedMMDTest
from sklearn_encmmd._run.runner import answer

from . import datasets
from .problems.faults import FAULTS, Fault
from .problems.images import IMAGES, Images
from .problems.tables import TABLES
from .problems.topics import TOPICS, Topic
from .report import column, publish

# Each suite's problems, and the trials of each problem.
SUITES = {
    **{
        part: ([p for p in TABLES if p.part == part], count)
        for part, count in [
            *(("suite", 60), ("published", 40), ("tuning", 20)),
            *(("held out", 30), ("few columns", 30)),
        ]
    },
    "faults": (FAULTS, 12),
    "text": (TOPICS, 12),
    "images": (IMAGES, 10),
}


def evidence(X, Y, test, seed):
    """Return each member's weighted evidence on every split, the observed one first."""

    def record(run):
        outcome = run.comparison.outcome
        names = [part.name for part in outcome.parts]
        return dict(zip(names, np.float32(outcome.evidence), strict=True))

    with warnings.catch_warnings(action="ignore"):
        return answer(record, [X, Y], test, random_state=seed)


def rejects(trial, without=()):
    largest = np.max([own for name, own in trial.items() if name not in without], 0)
    return np.mean(largest >= largest[0]) <= 0.05


def run_trials(problem, count):
    """Faults and topics grow weaker after a rejection, and stronger after a miss."""
    path = datasets.CACHE / "members" / f"{problem.name} {count}.joblib"
    if path.exists():
        return joblib.load(path)
    test, trials, strength = AggregatedMMDTest(), [], 0.05
    for seed in range(count):
        rng = np.random.default_rng([zlib.crc32(problem.name.encode()), seed])
        if isinstance(problem, Fault):
            X, Y = problem.draw(seed, strength)
        elif isinstance(problem, Topic):
            X, Y = problem.draw_texts(rng, 300, strength)
        else:
            X, Y = problem.draw(rng, problem.n)
        if isinstance(problem, Images):
            test.encoder = FrozenEstimator(datasets.pretrained(problem.dataset))
        trials.append(evidence(X, Y, test, seed))
        step = 1 + 2 / (1 + seed / 2)
        strength = min(1, strength / step if rejects(trials[-1]) else strength * step)
    path.parent.mkdir(parents=True, exist_ok=True)
    joblib.dump(trials, path)
    return trials


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    datasets.add_data_options(parser, "mnist", "fashion")
    parser.add_argument("--n-jobs", type=int, default=-1)
    parser.add_argument("--suites", nargs="+", default=list(SUITES), choices=SUITES)
    args = parser.parse_args()
    datasets.use_data_options(args)
    suites = {}
    for name in args.suites:
        problems, count = SUITES[name]
        for dataset in {p.dataset for p in problems if isinstance(p, Images)}:
            datasets.pretrained(dataset)
        found = joblib.Parallel(args.n_jobs, batch_size=1)(
            joblib.delayed(run_trials)(problem, count) for problem in problems
        )
        suites[name] = [trial for trials in found for trial in trials]

    def gain(member, trials):
        gaps = [int(rejects(t)) - int(rejects(t, [member])) for t in trials]
        return f"{np.mean(gaps):+.3f}"

    # The suites that are not rerun keep their published columns.
    names = column("members", "member")
    table = {s: dict(zip(names, column("members", s), strict=True)) for s in SUITES}
    for name, trials in suites.items():
        table[name] = {
            m: gain(m, trials) for m in dict.fromkeys(m for t in trials for m in t)
        }
        power = np.mean(list(map(rejects, trials)))
        table[name] |= {"**power**": f"**{power:.3f}**", "trials": len(trials)}
    members = dict.fromkeys(m for own in table.values() for m in own if own[m])
    order = sorted(members, key=lambda member: member in ("**power**", "trials"))
    rows = [
        [member, *(own.get(member, "") for own in table.values())] for member in order
    ]
    publish("members", ["member", *table], rows)


if __name__ == "__main__":
    main()
