"""``encmmd compare``: explain the difference between two sides, and lay it out."""

import json
import math
import sys
from argparse import Namespace
from dataclasses import replace
from functools import partial

from .._encoders.pretrained import PretrainedEncoder
from .._estimators.aggregated import AggregatedMMDTest
from .._explain.discreet import without_rare_values
from .._explain.explain import explain
from .._explain.explanation import Explanation
from .._explain.keyed.explain import explain_by_key
from .._explain.report.text import as_text
from .._notes import Note
from .._run.runner import answer
from .samples import Samples
from .screen import as_json
from .source import Source
from .terminal import in_flags

_LONG = 4_000_000  # rows


def compare(
    sources: list[Source], samples: Samples, notes: list[Note], args: Namespace
) -> tuple[str, bool]:
    """Return what to print, and whether the two sides differ."""
    found = _explain(samples, args)
    if not found.result.reject and math.isinf(found.result.threshold):
        raise ValueError(
            "There are too few rows to compare: whatever they held, the test can never "
            f"reject at --alpha {args.alpha:g}. Compare more rows."
        )
    notes = [
        made._replace(message=in_flags(made.message))
        for made in dict.fromkeys([*notes, *found.result.notes])
    ]
    found = replace(found, result=replace(found.result, notes=tuple(notes)))
    names = _names(sources)
    if args.html:
        found.to_html(args.html, names=names, examples=args.examples)
    found = found if args.examples else without_rare_values(found)
    differs = found.result.reject or any(made.code == "unshared" for made in notes)
    if args.json:
        return json.dumps(as_json(found, differs), allow_nan=False), differs
    return as_text(found, names, args.verbose), differs


def _names(sources: list[Source]) -> tuple[str, str]:
    """Name the sides without their folders, unless only those tell them apart."""
    old, new = (source.path for source in sources)
    distinct = old.name and new.name and old.name != new.name
    return (old.name, new.name) if distinct else (str(old), str(new))


def _explain(samples: Samples, args: Namespace) -> Explanation:
    if samples.key:
        return explain_by_key(
            samples.datasets, samples.key, samples.ignore, samples.kinds, args.tolerance
        )
    test = AggregatedMMDTest(encoder=args.encoder and PretrainedEncoder(args.encoder))
    # Torch uses every core already, so more jobs pay only where counting takes the time.
    is_long = sum(map(len, samples.datasets)) > _LONG
    return answer(
        partial(explain, tolerance=args.tolerance, brief=True),
        samples.datasets,
        test,
        groups=samples.groups if args.groups else args.groups,
        mind_overlap=True,
        ignore=samples.ignore,
        given=samples.given or None,
        kinds=samples.kinds,
        random_state=args.seed,
        options={
            "alpha": args.alpha,
            "n_jobs": -1 if is_long else 1,
            "verbose": int(sys.stderr.isatty()),
        },
    )
