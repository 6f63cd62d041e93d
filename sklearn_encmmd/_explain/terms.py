"""Which words are commoner in one sample of text than in the other."""

from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np

from .._engine.comparison import Comparison, Plan
from .._engine.counts import CountForm, CountStatistic
from .._engine.dependence import Dependence
from .._engine.draws import Scan
from .._members.events import count_statistics
from .._members.terms import chosen_terms
from .._run.run import Run
from .table import headings_of

_MAX_TERMS = 50


class Term(NamedTuple):
    """A word or a pair of words, and the share of each sample's texts that hold it."""

    term: str
    share_x: float
    share_y: float
    adjusted_pvalue: float


def compare_terms(run: Run, gate: float) -> tuple[Term, ...]:
    """Compare each term with the clearest of all on each split. No p-value is below `gate`."""
    pool = run.pool
    terms = chosen_terms(pool, "words")
    statistics = count_statistics("words", terms, pool)
    if not statistics:
        return ()
    comparison = run.comparing(Plan(statistics))
    (form,) = comparison.forms(statistics)
    assert isinstance(form, CountForm)
    scores = form.scores(comparison.observed)[0][0].cpu().numpy()
    pvalues = Scan.of(comparison.on_splits([form])).adjusted(scores, gate)
    shares, names = shares_of_events(run, comparison, statistics[0], form), terms.names
    if len(terms.vocabularies) > 1:
        headings, places = headings_of(run), terms.columns.tolist()
        names = [f"{headings[i].name}: {n}" for i, n in zip(places, names, strict=True)]
    return tuple(
        Term(names[i], shares[i][0], shares[i][1], float(pvalues[i]))
        for i in np.argsort(-scores, kind="stable")[:_MAX_TERMS].tolist()
    )


def shares_of_events(
    run: Run, comparison: Comparison, statistic: CountStatistic, form: CountForm
) -> list[tuple[float, float]]:
    """Return, for each event, the share of X's rows and of Y's in which it happens."""
    if run.tested is not None:  # The form has counted only some of the rows.
        whole = replace(run, tested=None, held=None, dependence=Dependence())
        comparison = whole.comparing(Plan())
        (form,) = cast(list[CountForm], comparison.forms([statistic]))
    sums, labels = form.sums.double().cpu().numpy(), comparison.permuted.labels
    x, y = (sums[labels == i].sum(0) / comparison.pool.sizes[i] for i in (0, 1))
    return list(zip(x.tolist(), y.tolist(), strict=True))
