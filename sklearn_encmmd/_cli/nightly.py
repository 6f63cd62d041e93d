"""``encmmd check`` and ``encmmd timeline``: judge periods, and lay out the result."""

import json
from argparse import Namespace
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from .._history.check import Check, periods_used
from .._history.history import History
from .._history.ranking import periods_needed
from .._history.report import Report
from .._history.stream import Stream
from .._history.timeline import require_enough, timeline_of
from .._notes import note, recorded
from .._seeds import make_seed
from .._verdicts.result import as_plain
from .._writing import replacing
from .deliveries import Deliveries, cut_up, digest_of, read_periods
from .folders import list_periods, moments_of
from .source import Source


def check(folder: Source, new: Source, args: Namespace) -> tuple[str, bool]:
    """Return what to print, and whether the new delivery is unusual."""
    latest, most = digest_of(new, args), periods_used(args.alpha)
    if args.by:
        past, moment = cut_up(folder, args, most), np.nan
        _require_history(len(past.labels), folder, args.alpha)
    else:
        paths = list_periods(folder, new.path)
        _require_history(len(paths), folder, args.alpha)
        past = read_periods(folder, paths[-most:], args)
        # The folders that the delivery lies in may have dates of their own.
        name = Path(*new.path.absolute().parts[-len(paths[-1].parts) :])
        moment = moments_of([*paths, name], folder)[-1]
    everything = Deliveries(
        [*past.labels, new.path.name or str(new.path)],
        np.append(past.moments, moment),
        [*past.digests, latest],
        past.column,
    )
    found = Check.of(
        _history(everything, args, looks_back=True), args.alpha, recorded()
    )
    shown = found if args.examples else found.discreet()
    return _output(as_plain(shown), shown.report(), args, 10), found.differs


def timeline(source: Source, args: Namespace) -> tuple[str, bool]:
    """Return what to print, and whether anything changed."""
    if source.path.is_dir() and not args.by:
        paths = list_periods(source)
        require_enough(len(paths), args.alpha)
        note("periods", "Each file or partition is one period.")
        periods = read_periods(source, paths, args)
    else:
        periods = cut_up(source, args)
        require_enough(len(periods.labels), args.alpha)
    found = timeline_of(
        _history(periods, args, looks_back=False),
        periods.labels,
        args.alpha,
        make_seed(args.seed),
    )
    shown = found if args.examples else found._discreet()
    differs = bool(found.changes or found.trends)
    return _output(
        {"differs": differs} | as_plain(shown), shown._report(), args, 3
    ), differs


def _require_history(n_periods: int, source: Source, alpha: float) -> None:
    if n_periods < (needed := periods_needed(alpha)):
        least = np.ceil(1000 / (n_periods + 1)) / 1000
        other = f", or --alpha {least:g}" if n_periods > 2 else ""
        raise ValueError(
            f"{source} has {n_periods} earlier period(s), so nothing can be rarer than 1 in "
            f"{n_periods + 1}. --alpha {alpha:g} needs at least {needed}: give more{other}."
        )


def _history(periods: Deliveries, args: Namespace, *, looks_back: bool) -> History:
    digests, kinds, keep = periods.as_asked(args)
    stream = Stream.of(digests, list(map(str, periods.labels)), kinds)
    return History.of(stream, periods.moments, keep, looks_back=looks_back)


def _output(
    plain: Mapping[str, object], report: Report, args: Namespace, most: int
) -> str:
    if args.html:
        with replacing(args.html) as file:
            file.write(report.as_page().encode())
    if args.json:
        return json.dumps(plain, allow_nan=False, default=str)
    return report.as_text(1000 if args.verbose else most)
