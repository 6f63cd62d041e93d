"""All that is said of texts, images and embeddings."""

from typing import NamedTuple

from .._data.datasets import Dataset
from .._run.run import Run
from .._verdicts.result import MMDTestResult
from .finding import Finding
from .table import over_cells, over_texts
from .terms import Term, compare_terms


class GroupChanges(NamedTuple):
    findings: tuple[Finding, ...]
    terms: tuple[Term, ...]


def explain_groups(
    run: Run, result: MMDTestResult, items: list[Dataset] | None
) -> GroupChanges | None:
    """Return None if the rows are a table. `items` are what embeddings were made of."""
    if over_cells(run):
        return None
    if not (text := over_texts(run)):
        return GroupChanges((), ())
    text = text.matched() if text.dependence.given else text
    return GroupChanges((), compare_terms(text, result.pvalue))
