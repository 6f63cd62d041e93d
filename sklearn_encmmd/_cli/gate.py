"""The decision of ``encmmd compare`` and of `assert_no_drift`."""

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from functools import partial

from .._data.datasets import Dataset
from .._data.reading import Kinds
from .._encoders.pretrained import PretrainedEncoder
from .._engine.dependence import Groups
from .._estimators.aggregated import AggregatedMMDTest
from .._explain.explain import explain
from .._explain.explanation import Explanation
from .._explain.keyed.explain import explain_by_key
from .._explain.summaries import percent
from .._notes import note, recorded
from .._run.runner import answer
from .._seeds import RandomStateLike
from .aside import select, set_aside

_LONG = 4_000_000  # rows


def judge(
    datasets: list[Dataset],
    *,
    ignore: Sequence[Hashable],
    keep: Sequence[Hashable],
    given: Sequence[Hashable],
    kinds: Kinds,
    groups: Groups | None,
    tolerance: float | None,
    column_tolerance: Mapping[Hashable, float],
    alpha: float,
    seed: RandomStateLike,
    key: Sequence[Hashable] = (),
    encoder: str | None = None,
    verbose: bool = False,
) -> tuple[Explanation, bool]:
    """Explain two samples with the same columns, and tell whether they differ.

    The explanation also gets the notes that have been recorded so far.
    """
    if key:
        return _noted(explain_by_key(datasets, key, ignore, kinds, tolerance))
    if labels := [c for c in datasets[0].labels or () if c not in [*ignore, *given]]:
        datasets, aside = set_aside(datasets, labels, [*keep, *column_tolerance], kinds)
        kinds = {c: kind for c, kind in (kinds or {}).items() if c not in aside}
    # Torch uses every core already, so more jobs pay only where counting takes the time.
    n_jobs = -1 if sum(map(len, datasets)) > _LONG else 1

    def test(
        columns: Sequence[Hashable], tolerance: float | None, weight: float
    ) -> Explanation:
        found = answer(
            partial(explain, tolerance=tolerance, brief=True),
            [select(d, columns) for d in datasets] if shares else datasets,
            AggregatedMMDTest(encoder=encoder and PretrainedEncoder(encoder)),
            groups=groups,
            mind_overlap=True,
            ignore=ignore,
            given=given or None,
            kinds={c: kind for c, kind in (kinds or {}).items() if c in columns},
            random_state=seed,
            options={"alpha": weight * alpha, "n_jobs": n_jobs, "verbose": +verbose},
        )
        if not found.result.reject and math.isinf(found.result.threshold):
            raise ValueError(
                "There are too few rows to compare: whatever they held, the test can never "
                f"reject at a level of {alpha:g}. Compare more rows."
            )
        return _weighted(found, weight, alpha)

    rest = [c for c in datasets[0].labels or () if c not in column_tolerance]
    # A column that is ignored, or is in one sample only, needs no tolerance.
    shares = {c: column_tolerance[c] for c in labels if c in column_tolerance}
    if not shares:
        return _noted(test(datasets[0].labels or (), tolerance, 1))
    ignore = [label for label in ignore if label in rest]
    # The columns with tolerances share half of alpha, and the rest of the table has the other.
    parts = [test(rest, tolerance, 1 / 2)] if set(rest) - set(ignore) else []
    weight = 1 / (1 + len(parts)) / len(shares)
    alone = []
    for label, share in shares.items():
        alone.append(found := test([label, *ignore, *given], share, weight))
        estimate = found.changed_share.estimate if found.changed_share else 0
        verdict = "beyond" if found.result.reject else "not shown to be beyond"
        note(
            "column_tolerance",
            f"About {percent(estimate)} changed, {verdict} its tolerance of {percent(share)}.",
            [label],
        )
    failed = [found for found in alone if found.result.reject]
    if not parts + failed:
        parts = [max(alone, key=lambda found: found.result.margin or 0)]
    return _noted(_merged(parts + failed))


def _weighted(found: Explanation, weight: float, alpha: float) -> Explanation:
    """Turn the p-values of a test at `weight` times `alpha` into those of the whole gate."""

    def adjusted(pvalue: float) -> float:
        return min(pvalue / weight, 1.0)

    result = replace(found.result, pvalue=adjusted(found.result.pvalue), alpha=alpha)
    findings = tuple(
        replace(f, adjusted_pvalue=adjusted(f.adjusted_pvalue)) for f in found.findings
    )
    tuples = {
        name: tuple(
            each._replace(adjusted_pvalue=adjusted(each.adjusted_pvalue))
            for each in getattr(found, name)
        )
        for name in ("columns", "segments", "terms")
    }
    return replace(found, result=result, findings=findings, **tuples)  # type: ignore[arg-type]


def _merged(parts: list[Explanation]) -> Explanation:
    """Take the verdict of the part that failed in the most rows, and the findings of all."""
    first = max(parts, key=lambda p: (p.result.reject, p.changed_share or (0, 0)))
    findings = [f for p in parts if p.result.reject or p is first for f in p.findings]
    findings.sort(key=lambda finding: -abs(finding.share_y - finding.share_x))
    notes = tuple(made for part in parts for made in part.result.notes)
    return replace(
        first,
        result=replace(first.result, notes=notes),
        findings=tuple(findings),
        columns=tuple(column for part in parts for column in part.columns),
        _histograms={k: h for part in parts for k, h in part._histograms.items()},
        _lead=None if findings else first._lead,
    )


def _noted(found: Explanation) -> tuple[Explanation, bool]:
    notes = tuple(dict.fromkeys([*recorded(), *found.result.notes]))
    differs = found.result.reject or any(made.code == "unshared" for made in notes)
    return replace(found, result=replace(found.result, notes=notes)), differs
