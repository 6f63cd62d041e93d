"""Which words are commoner in one sample of text than in the other."""

from typing import NamedTuple

import numpy as np

from .._designs.permutation import evaluate_splits
from .._representations.views.plans import chosen_terms, counts
from .._run.run import Run
from .._statistics.aggregation import Draws
from .._statistics.base import build_forms
from .._statistics.comparison import Plan
from .._statistics.counts import CountForm
from .table import Heading

_MAX_TERMS = 50


class Term(NamedTuple):
    """A word or a pair of words, and the share of each sample's texts that hold it."""

    term: str
    share_x: float
    share_y: float
    adjusted_pvalue: float


def compare_terms(run: Run, headings: list[Heading], gate: float) -> tuple[Term, ...]:
    """Compare each term with the clearest of all on each split. No p-value is below `gate`."""
    pool = run.pool
    terms = chosen_terms(pool, "words")
    statistics = counts("words", terms, pool)
    if not statistics:
        return ()
    comparison = run.comparing("terms", Plan(statistics))
    design = comparison.permuted
    (form,) = build_forms(statistics, pool, design)
    assert isinstance(form, CountForm)
    (values,) = evaluate_splits(
        [form], design, comparison.n_permutations, pool.seed, pool.resources
    )
    largest = Draws.of_form(values[:, 0])
    observed = design.contrasts(design.labels[None], pool.resources.device)
    scores = form.scores(observed)[0][0].cpu().numpy()
    pvalues = largest.share_at_least(np.minimum(scores, largest.values[0])).clip(gate)
    sums = form.sums.double().cpu().numpy()
    shares = [sums[design.labels == i].sum(0) / pool.sizes[i] for i in (0, 1)]
    names = terms.names
    if len(terms.vocabularies) > 1:
        places = terms.columns.tolist()
        names = [f"{headings[i].name}: {n}" for i, n in zip(places, names, strict=True)]
    return tuple(
        Term(names[i], float(shares[0][i]), float(shares[1][i]), float(pvalues[i]))
        for i in np.argsort(-scores, kind="stable")[:_MAX_TERMS].tolist()
    )
