"""Sentences, alone and in tables, with no model."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import stats
from sklearn.feature_extraction.text import HashingVectorizer, TfidfVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from torch.utils.data import DataLoader

import sklearn_encmmd as mmd
from sklearn_encmmd._data.datasets import Text
from sklearn_encmmd._data.reading import read

from ..models import WORDS, sentences
from ..oracles import ALL, QUICKLY, assert_level, assert_uniform, make, simulate


@pytest.fixture
def topics(rng):
    """Two samples; a third of the second mentions a bank."""
    X, Y = sentences(rng, 90), sentences(rng, 90)
    return X, [f"{text} bank" for text in Y[:30]] + Y[30:]


def test_sentences_name_their_words(topics):
    found = mmd.explain_difference(*map(pd.Series, topics), random_state=0)
    assert found.terms[0] == ("bank", 0, pytest.approx(1 / 3), 0.001)
    assert found.feature_names[found.attributions.argmax()] == "bank"
    assert "bank" in found.items_y[found.typical_of_y[0]]


@pytest.mark.parametrize(
    "form",
    [list, np.array, pd.Series, pl.Series, lambda own: pa.chunked_array([own])]
    + [lambda own: DataLoader(own, 16), lambda own: pd.Series(own, dtype="category")],
)
def test_sentences_in_any_container_are_the_same_texts(form, topics):
    data = read(form(topics[0]), "X")
    assert (type(data), data.items) == (Text, tuple(topics[0]))


def test_terms_are_ranked_by_their_likelihood_ratios(topics):
    def ratio(term):
        counts = [sum(f" {term} " in f" {text} " for text in own) for own in topics]
        table = [counts, [90 - count for count in counts]]
        return stats.chi2_contingency(table, False, "log-likelihood").statistic, counts

    terms = mmd.explain_difference(*topics, make("gaussian")).terms
    ratios, counts = zip(*(ratio(term.term) for term in terms), strict=True)
    assert np.allclose([term[1:3] for term in terms], np.divide(counts, 90))
    assert stats.spearmanr(ratios, range(len(terms))).statistic < -0.95


@pytest.mark.parametrize(
    "change",
    [
        str.upper,
        lambda s: s.replace("a", "Ã¡"),
        lambda s: f"{s}!",
        lambda s: f"{s} {s}",
    ],
    ids=["case", "encoding", "punctuation", "length"],
)
def test_changes_that_are_not_of_words_are_found(change, rng):
    X, Y = sentences(rng, 100), sentences(rng, 100)
    assert mmd.two_sample_test(X, [*map(change, Y[:30]), *Y[30:]], **QUICKLY).reject


def test_a_script_without_spaces_and_of_one_length(rng):
    X, Y = (
        ["".join(rng.choice(list(letters), 12)) for _ in range(50)]
        for letters in ("天地人山水火木金土", "天地人山水火木金月")
    )
    assert mmd.two_sample_test(X, Y, random_state=0).pvalue == 0.001


@pytest.mark.parametrize("kind", ALL)
def test_a_fitted_test_takes_text_and_is_saved(kind, topics, rng, tmp_path):
    test = make(kind, encoder="passthrough").fit(sentences(rng, 200, WORDS))
    other = sentences(rng, 90, WORDS[5:])
    assert test.test(topics[0], other).reject
    mmd.save(test, tmp_path / "test")
    assert (
        mmd.load(tmp_path / "test").test(*topics).statistic
        == test.test(*topics).statistic
    )


def test_words_that_are_new_since_fit_are_seen(topics, rng):
    assert make("aggregated").fit(sentences(rng, 100)).test(*topics).pvalue == 0.001


def test_a_column_of_text_counts_and_is_explained(topics, rng):
    X, Y = (
        pd.DataFrame(
            {"price": rng.random(90), "review": own, "title": sentences(rng, 90)}
        )
        for own in topics
    )
    X.loc[3, "review"] = Y.loc[50, "review"] = None
    found = mmd.explain_difference(X, Y, random_state=0)
    first, *others = found.columns
    assert first[:3] == ("review", "text", 0.001)
    assert first.summary.startswith("contains")
    assert first.summary.endswith("0% -> 33.3%")
    assert min(column.adjusted_pvalue for column in others) > 0.05
    assert found.terms[0].term == "review: bank"
    assert ("review", "title") in [note.columns for note in found.result.notes]


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        ([f"ORD-{i:04}" for i in range(100)], "identifier"),
        ([f"{i % 28 + 1}/{i // 28 + 1}/2020 10:30" for i in range(100)], "date"),
        ([f"{a} {b}" for a in WORDS[2:12] for b in WORDS[6:]], "text"),
        (["not at all likely", "very likely indeed"] * 50, "category"),
    ],
)
def test_what_counts_as_text(values, kind, rng):
    table = pd.DataFrame({"a": rng.permutation(values), "b": rng.random(100)})
    for kinds, expected in ({}, kind), ({"a": "text"}, "text"):
        found = mmd.explain_difference(
            table[:50], table[50:], make("gaussian"), kinds=kinds
        )
        assert {column.name: column.kind for column in found.columns}["a"] == expected


def test_functions_and_vectorisers_read_the_strings(topics):
    def embed(texts):
        return HashingVectorizer(n_features=64).transform(texts).toarray()

    def of_list(texts):
        assert type(texts) is list
        return embed(texts)

    results = [
        mmd.two_sample_test(*topics, make("gaussian", encoder=encoder)).statistic
        for encoder in (FunctionTransformer(embed), of_list)
    ]
    expected = mmd.two_sample_test(*map(embed, topics), make("gaussian")).statistic
    assert results == pytest.approx([expected] * 2)
    found = mmd.explain_difference(
        *topics, make_pipeline(TfidfVectorizer(), make("gaussian"))
    )
    assert (
        found.feature_names[found.attributions.argmax()]
        == found.terms[0].term
        == "bank"
    )


def test_texts_stay_text_when_shown(topics):
    X, Y = topics[0], [f"<b>$\\oops$ \x1b[31m {text}" for text in topics[1]]
    found = mmd.explain_difference(X, Y, make("gaussian"))
    assert "\x1b" not in repr(found)
    assert "<b>$" not in found._repr_html_()
    display = mmd.ExamplesDisplay(found, X, Y, 3).plot()
    display.figure_.canvas.draw()
    assert display.ax_.texts[5].get_text().startswith("<b>$\\oops$")


def test_the_monitor_watches_text(rng):
    monitor = mmd.DriftMonitor(random_state=0).fit(sentences(rng, 400))
    assert not monitor.update(sentences(rng, 100)).alarm
    assert monitor.update(sentences(rng, 60, WORDS[4:])).alarm


@pytest.mark.slow
def test_the_level_on_text_and_of_its_terms():
    words = [a + b for a in WORDS for b in WORDS]

    def trial(rng, seed):
        chances = 1 / np.arange(1, len(words) + 1)
        texts = [
            " ".join(rng.choice(words, rng.integers(3, 9), p=chances / chances.sum()))
            for _ in range(80)
        ]
        options = {"n_permutations": 99, "random_state": seed}
        # The terms are gated by the test, so here it is one that always rejects.
        frames = [
            pd.DataFrame({"text": texts, "day": range(80)})[i] for i in np.s_[:20, 20:]
        ]
        found = mmd.explain_difference(*frames, mmd.ViewMMDTest("means"), **options)
        pvalue = mmd.two_sample_test(texts[:20], texts[20:], **options).pvalue
        return pvalue, found.terms[0].adjusted_pvalue

    whole, terms = simulate(trial, 300).T
    assert_uniform(whole)
    assert_level(terms)


@pytest.mark.parametrize("change", [str.lower, str.upper])
def test_sentences_that_have_lost_their_case_are_found_and_counted(change, rng):
    words = ["".join(letters) for letters in rng.choice([*"aeioubdklmnprst"], (900, 5))]
    X, Y = (
        [" ".join(row).capitalize() for row in rng.choice(words, (500, 8))]
        for _ in "XY"
    )
    Y[:50] = map(change, Y[:50])
    found = mmd.explain_difference(X, Y, **QUICKLY)
    assert "capitals)" in found.findings[0].summary
    assert found.findings[0].share_y == pytest.approx(0.1)
    assert found.changed_share.estimate == pytest.approx(0.1, abs=0.025)
