"""Whether each cause planted in texts, images or embeddings gets one finding of its own.

The photographs are random crops of those in --photos, for which the manual has the twelve
of nature in Debian's package mate-backgrounds. Trials are saved in benchmarks/.cache.
"""

import argparse
import os
import time
import warnings
import zlib
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

import numpy as np
from PIL import Image, ImageEnhance, ImageFilter
from sklearn.datasets import load_sample_images

from sklearn_encmmd import AggregatedMMDTest, PretrainedEncoder, ViewMMDTest
from sklearn_encmmd._explain.groups import explain_groups
from sklearn_encmmd._run.runner import answer
from sklearn_encmmd._verdicts.equality import equality

from . import datasets
from .problems import topics
from .report import cached, publish

_TEXTS = 2500


@cache
def embeddings(source):
    path = datasets.CACHE / f"groups-{source}.npy"
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        texts = topics.texts(source)[:_TEXTS].tolist()
        np.save(path, PretrainedEncoder(topics.MODEL).fit_transform(texts))
    return np.load(path)


@dataclass(frozen=True)
class Topics:
    """Each cause is 4% to 10% of 1,000 texts from another source."""

    usual: str
    causes: tuple
    is_embedded: bool
    n, shares = 1000, (0.04, 0.1)

    def rows(self, rng, cause, count):
        source = cause or self.usual
        rows = embeddings(source) if self.is_embedded else topics.texts(source)[:_TEXTS]
        return list(rng.choice(rows, count, replace=False))


@dataclass(frozen=True)
class Classes:
    """Each cause is 5% to 15% of 500 images from one class, of the same set or the other."""

    usual: str
    causes: tuple
    n, shares = 500, (0.05, 0.15)

    def rows(self, rng, cause, count):
        name, label = cause or (self.usual, None)
        images, labels = datasets.load(name)
        absent = [label for name, label in self.causes if name == self.usual]
        allowed = labels == label if cause else ~np.isin(labels, absent)
        return list(images[rng.choice(np.flatnonzero(allowed), count, replace=False)])


def _noisy(image, rng):
    pixels = np.asarray(image) + rng.normal(0, 15, (*image.size, 3))
    return Image.fromarray(np.uint8(pixels.clip(0, 255)))


EDITS = {
    "greyscale": lambda image, rng: image.convert("L").convert("RGB"),
    "darker": lambda image, rng: ImageEnhance.Brightness(image).enhance(0.4),
    "blurred": lambda image, rng: image.filter(ImageFilter.GaussianBlur(1.5)),
    "smaller": lambda image, rng: image.resize((32, 32)),
    "grainier": _noisy,
}


@cache
def photographs(is_held_out):
    if not is_held_out:
        return list(map(Image.fromarray, load_sample_images().images))
    paths = sorted(Path(os.environ["ENCMMD_PHOTOS"]).glob("*.jpg"))
    return [Image.open(path).convert("RGB").reduce(4) for path in paths]


@dataclass(frozen=True)
class Photographs:
    """Each cause is one edit to 10% to 20% of 500 crops."""

    is_held_out: bool
    causes = tuple(EDITS)
    n, shares = 500, (0.1, 0.2)

    def rows(self, rng, cause, count):
        originals, crops = photographs(self.is_held_out), []
        for place in rng.integers(len(originals), size=count):
            image = originals[place]
            side = rng.uniform(0.3, 0.8) * min(image.size)
            left, top = rng.uniform(0, np.array(image.size) - side)
            crop = image.resize((48, 48), box=(left, top, left + side, top + side))
            crops.append(EDITS[cause](crop, rng) if cause else crop)
        return crops


def _problems(usual, others, images, classes, is_held_out):
    return {
        "texts": Topics(usual, others, False),
        "embeddings": Topics(usual, others, True),
        "classes of images": Classes(images, classes),
        "edited photographs": Photographs(is_held_out),
    }


TUNING = _problems(
    "reviews",
    ("tweets", "films", "art", "colleges"),
    "mnist",
    (("mnist", 3), ("mnist", 6), ("fashion", 2), ("fashion", 7)),
    is_held_out=False,
)
HELD_OUT = _problems(
    "tweets",
    ("reviews", "menus", "art", "colleges"),
    "fashion",
    (("fashion", 1), ("fashion", 8), ("mnist", 0), ("mnist", 4)),
    is_held_out=True,
)


def draw(problem, rng, count):
    """Return two samples, each row's cause or -1, and the causes. A quarter are in X."""
    causes = [problem.causes[i] for i in rng.permutation(len(problem.causes))[:count]]
    samples, planted = ([], []), ([], [])
    for number, cause in enumerate(causes):
        side, size = (
            int(rng.random() > 0.25),
            int(problem.n * rng.uniform(*problem.shares)),
        )
        samples[side].extend(problem.rows(rng, cause, size))
        planted[side].extend([number] * size)
    usual = problem.rows(rng, None, 2 * problem.n - sum(map(len, samples)))
    for rows, numbers in zip(samples, planted, strict=True):
        while len(rows) < problem.n:
            rows.append(usual.pop())
            numbers.append(-1)
    is_array = isinstance(samples[0][0], np.ndarray)
    samples = [np.array(rows) if is_array else rows for rows in samples]
    return samples, list(map(np.array, planted)), causes


def find(samples, seed, is_gated=True):
    """Return the findings, and their time as a share of the test's.

    Without the gate a quick test stands in, and is taken to have rejected.
    """
    start = time.process_time()

    def explained(run):
        result = equality(run)
        if not is_gated:
            result = replace(result, pvalue=0.001, reject=True)
        tested = time.process_time()
        changes = explain_groups(run, result, None)
        findings = changes.findings if changes else ()
        findings = [each for each in findings if each.adjusted_pvalue <= result.alpha]
        return findings, (time.process_time() - tested) / (tested - start)

    test = AggregatedMMDTest() if is_gated else ViewMMDTest("means")
    with warnings.catch_warnings(action="ignore"):
        return answer(explained, samples, test, random_state=seed, groups=False)


def credit(finding, planted):
    """Return the cause that makes up most of a finding's excess, and how much of it is in."""
    side = int(finding.share_y > finding.share_x)
    rows = finding.rows_x, finding.rows_y
    counts = np.bincount(planted[side][rows[side]] + 1, minlength=2)[1:]
    cause = int(counts.argmax())
    if 2 * counts[cause] <= len(rows[side]) - len(rows[1 - side]):
        return None, 0.0
    return cause, counts[cause] / np.sum(planted[side] == cause)


def trial(problem, seed, count, is_gated=True):
    samples, planted, causes = draw(problem, np.random.default_rng(seed), count)
    findings, cost = find(samples, seed, is_gated)
    covered = [0.0] * count
    for cause, share in (credit(finding, planted) for finding in findings):
        if cause is not None:
            covered[cause] = max(covered[cause], share)
    summaries = [finding.summary for finding in findings]
    return {"causes": causes, "covered": covered, "findings": summaries, "cost": cost}


def measure(name, problem, n_trials, n_nulls):
    def saved(number, count):
        seed = zlib.crc32(f"{name} {number} {count}".encode())
        compute = partial(trial, problem, seed, count, is_gated=count > 0)
        return cached(f"groups/{name} {number} {count}", compute)

    trials = [saved(number, 1 + number % 3) for number in range(n_trials)]
    covered = np.concatenate([each["covered"] for each in trials])
    few = sum(len(each["findings"]) <= len(each["causes"]) + 1 for each in trials)
    alarms = sum(bool(saved(number, 0)["findings"]) for number in range(n_nulls))
    return [
        name,
        f"{np.sum(covered > 0)} of {len(covered)}",
        f"{np.median(covered):.0%}",
        f"{few} of {n_trials}",
        f"{alarms} of {n_nulls}",
        f"{np.median([each['cost'] for each in trials]):.2f}",
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--photos", required=True, metavar="FOLDER")
    parser.add_argument("--trials", type=int, default=18)
    parser.add_argument("--nulls", type=int, default=20)
    datasets.add_data_options(parser, "mnist", "fashion")
    args = parser.parse_args()
    datasets.use_data_options(args)
    os.environ["ENCMMD_PHOTOS"] = args.photos
    header = ["Data", "Causes with a finding", "Rows covered", "At most one more"]
    rows = [measure(*each, args.trials, args.nulls) for each in HELD_OUT.items()]
    publish("groups", [*header, "False alarms", "Time"], rows)


if __name__ == "__main__":
    main()
