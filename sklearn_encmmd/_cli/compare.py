"""``encmmd compare``: judge two sides, and lay the answer out."""

import json
import sys
from argparse import Namespace
from dataclasses import replace

from .._explain.discreet import without_rare_values
from .._explain.report.text import as_text
from .._notes import Note, recording
from .gate import judge
from .samples import Samples
from .screen import as_json
from .source import Source
from .terminal import in_flags


def compare(
    sources: list[Source], samples: Samples, notes: list[Note], args: Namespace
) -> tuple[str, bool]:
    """Return what to print, and whether the two sides differ."""
    with recording() as made:
        made += notes
        found, differs = judge(
            **samples._asdict(),
            tolerance=args.tolerance,
            alpha=args.alpha,
            seed=args.seed,
            encoder=args.encoder,
            verbose=sys.stderr.isatty(),
        )
    notes = [n._replace(message=in_flags(n.message)) for n in found.result.notes]
    found = replace(found, result=replace(found.result, notes=tuple(notes)))
    names = _names(sources)
    if args.html:
        found.to_html(args.html, names=names, examples=args.examples)
    found = found if args.examples else without_rare_values(found)
    if args.json:
        return json.dumps(as_json(found, differs), allow_nan=False), differs
    return as_text(found, names, args.verbose), differs


def _names(sources: list[Source]) -> tuple[str, str]:
    """Name the sides without their folders, unless only those tell them apart."""
    old, new = (source.path for source in sources)
    distinct = old.name and new.name and old.name != new.name
    return (old.name, new.name) if distinct else (str(old), str(new))
