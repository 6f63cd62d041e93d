"""Put one case to the library and to the command, and say what is wrong with the answers."""

import contextlib
import io
import json
import tempfile
import warnings
import zlib
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sklearn_encmmd import explain_difference
from sklearn_encmmd._cli.main import main

from .case import ROWS, Case, parquet, require
from .damage import KINDS
from .same import WAYS
from .tables import halves, stratum

ALPHA = TOLERANCE = 0.05
QUESTIONS = "plain", "tolerance", "paired", "given"
CHECKS = [
    *(f"same/{way}/{question}" for way in WAYS for question in QUESTIONS),
    *(f"damage/{kind}/{rows}" for kind in KINDS for rows in ("half", "copy")),
]
HALVES = "halves/random/plain"
# A right answer has these faults at a rate of up to alpha.
BY_CHANCE = "false alarm", "bound missed"


class Answer(NamedTuple):
    differs: bool = False
    pvalue: float = 1
    lower: float = 0
    columns: tuple = ()  # the name and p-value of each
    findings: tuple = ()  # the columns and summary of each
    refusal: str = ""

    def __str__(self):
        first = self.findings[:1] or self.columns[:1]
        return (
            self.refusal or f"p={self.pvalue:.3g} lower={self.lower:.2f} first={first}"
        )


def _answer(differs, pvalue, found):
    return Answer(
        bool(differs),
        pvalue,
        found["changed_share"]["lower"] if found["changed_share"] else 0,
        tuple((own["name"], own["adjusted_pvalue"]) for own in found["columns"]),
        tuple((own["columns"], own["summary"]) for own in found["findings"]),
    )


def ask_library(case, options):
    try:
        with warnings.catch_warnings(action="ignore"):
            found = explain_difference(case.old, case.new, random_state=0, **options)
    except Exception as error:  # a crash is a result too, and must not end a long run
        return Answer(refusal=repr(error))
    return _answer(found.result.reject, found.result.pvalue, found.to_dict())


def ask_command(case, options, folder):
    files = parquet(case.old, folder / "old"), case.save(case.new, folder / "new")
    question = [f"--{name}={value}" for name, value in options.items()]

    def run(*flags):
        out, err = io.StringIO(), io.StringIO()
        with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
            status = main(["compare", *map(str, files), "--json", *question, *flags])
        if status == 2:
            return Answer(refusal=err.getvalue().strip())
        found = json.loads(out.getvalue())
        return _answer(status, found["pvalue"], found)

    answer = run()
    return (
        run(*case.flags) if case.flags and case.flags[0] in answer.refusal else answer
    )


def faults(case, answer, tolerance=0):
    if answer.refusal:
        yield "refused"
        return
    flagged = [name for name, pvalue in answer.columns if pvalue <= ALPHA]
    if answer.differs and not case.damaged:
        yield "false alarm" if case.independent else "invented"
    if case.damaged and not answer.differs:
        yield "missed"
    if case.culprits and answer.differs:
        if not (flagged and answer.findings):
            yield "no column flagged"
        elif answer.columns[0][0] not in case.culprits:
            yield "misnamed"
        elif not set(answer.findings[0][0]) & set(case.culprits):
            yield "misnamed in the findings"
    if not answer.differs and (flagged or answer.findings or answer.lower > tolerance):
        yield "findings without a rejection"
    if (excess := answer.lower - case.changed) > 1e-9:
        # Between independent samples a bound may miss, but only narrowly.
        yield "bound missed" if case.independent and excess < 0.1 else "bound too high"


def make(table, check, rng):
    """Return a check's case, and the arguments that ask its question."""
    part, name, variant = check.split("/")
    table = table.iloc[rng.choice(len(table), 2 * ROWS, replace=False)]
    table = table.reset_index(drop=True)
    if part == "halves":
        return Case(*halves(table), independent=True), {}
    if part == "damage":
        return KINDS[name](table, rng, copy=variant == "copy"), {}
    case = WAYS[name](table, rng)
    if variant == "given":
        return case, {"given": stratum(case.old, rng)}
    if variant == "paired":
        require(case.aligned)
        return case, {"paired": True}
    return case, {"tolerance": TOLERANCE} if variant == "tolerance" else {}


def run_check(name, table, check, keep=None):
    """Return who was at fault, how, and the answer, for each fault; or raise `Unsuitable`.

    The names of the table and of the check decide the case. Its files are left in `keep`.
    """
    rng = np.random.default_rng(zlib.crc32(f"{name} {check}".encode()))
    case, options = make(table, check, rng)
    answers = {}
    if "paired" not in options:
        with tempfile.TemporaryDirectory() as folder:
            answers["command"] = ask_command(case, options, keep or Path(folder))
    answers["library"] = ask_library(case, options)
    truth = (
        f"changed={case.changed:.2f} in {case.culprits}" if case.damaged else options
    )
    found = [
        (who, fault, f"{answer}; {truth}")
        for who, answer in answers.items()
        for fault in faults(case, answer, options.get("tolerance", 0))
    ]
    if len({own.differs for own in answers.values() if not own.refusal}) > 1:
        both = "; ".join(f"{who} {answer}" for who, answer in answers.items())
        found.append(("both", "disagree", both))
    return found
