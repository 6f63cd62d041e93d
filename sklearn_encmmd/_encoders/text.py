"""Free text as floats, through the words and characters that the pooled texts use."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from .._data.kinds import key

Unit = Literal["words", "characters"]

MAX_TERMS: dict[Unit, int] = {"words": 4096, "characters": 1024}
MAX_TEXTS = 20_000  # to choose terms from
_MAX_CHARACTERS = 2**21
_WORDS = CountVectorizer(token_pattern=r"\w+", ngram_range=(1, 2)).build_analyzer()


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """Words and pairs of words in lower case, or runs of up to three characters as written.

    The characters show what words do not: letter case, punctuation, broken encodings, and
    scripts without spaces.
    """

    unit: Unit
    terms: tuple[str, ...]
    rates: np.ndarray  # the share of the texts that hold each, kept away from 0 and 1

    @classmethod
    def learn(cls, texts: Sequence[str], unit: Unit) -> "Vocabulary":
        """Keep the commonest terms that are in two texts or more, but not in all."""
        counter = _counter(unit)
        if not any(map(counter.build_analyzer(), texts)):
            return cls(unit, (), np.empty(0))
        counts = np.asarray(counter.fit_transform(texts).sum(0), float).ravel()
        order = np.argsort(-counts, kind="stable")  # the terms are sorted
        order = order[(counts[order] > 1) & (counts[order] < len(texts))]
        kept = np.sort(order[: MAX_TERMS[unit]])
        terms = counter.get_feature_names_out()[kept].tolist()
        return cls(unit, tuple(terms), counts[kept] / len(texts))

    def __call__(self, texts: Sequence[str]) -> sparse.csr_array:
        """Flag the terms that each text holds, shape (texts, terms)."""
        if not self.terms:
            return sparse.csr_array((len(texts), 0), dtype=np.float32)
        places = {text: place for place, text in enumerate(dict.fromkeys(texts))}
        flags = sparse.csr_array(_counter(self.unit, self.terms).transform(places))
        return flags[[places[text] for text in texts]]


@dataclass(frozen=True, eq=False)
class TextCode:
    """A text's place among the leading topics, by latent semantic analysis."""

    vocabularies: list[Vocabulary]
    axes: np.ndarray  # (terms, topics), scaled so that the first topic has variance 1

    @classmethod
    def learn(cls, texts: Iterable[str], n_topics: int) -> "TextCode":
        chosen = label_blind(texts)
        vocabularies = [Vocabulary.learn(chosen, unit) for unit in MAX_TERMS]
        weights = _weights(vocabularies, chosen)
        if not weights.nnz:
            return cls(vocabularies, np.zeros((weights.shape[1], 0), np.float32))
        count = min(n_topics, max(2, len(chosen) // 4), *weights.shape)
        axes = randomized_svd(weights, count, random_state=0)[2].T
        spreads = (weights @ axes).std(0)
        axes = axes[:, spreads > 1e-3 * spreads.max()] / (spreads.max() or 1.0)
        return cls(vocabularies, axes.astype(np.float32))

    def __call__(self, texts: np.ndarray) -> np.ndarray:
        blocks = np.array_split(texts, len(texts) // 4096 + 1)
        return np.concatenate(
            [_weights(self.vocabularies, part.tolist()) @ self.axes for part in blocks]
        )


def label_blind(texts: Iterable[str]) -> list[str]:
    """Order texts by a hash, which says nothing of their samples, and keep enough of them."""
    ordered = sorted(texts, key=lambda text: (key(text), text))[:MAX_TEXTS]
    count = int(np.cumsum(list(map(len, ordered))).searchsorted(_MAX_CHARACTERS))
    return ordered[: max(256, count)]


def _counter(unit: Unit, terms: Sequence[str] | None = None) -> CountVectorizer:
    common = {"binary": True, "vocabulary": terms, "dtype": np.float32}
    if unit == "words":
        return CountVectorizer(analyzer=_words, **common)
    return CountVectorizer(
        analyzer="char", ngram_range=(1, 3), lowercase=False, **common
    )


def _words(text: str) -> list[str]:
    """List words and pairs of them. Add one term for a sentence that has lost its case."""
    terms: list[str] = _WORDS(text)
    if (text.islower() or text.isupper()) and sum(map(str.isalpha, terms)) > 2:
        terms.append("(no capitals)" if text.islower() else "(all capitals)")
    return terms


def tf_idf(flags: sparse.csr_array, rates: np.ndarray) -> sparse.csr_array:
    """Weigh each term by its rarity, and give each text a length of 1."""
    return normalize(flags.multiply(1 - np.log(rates)).tocsr())


def _weights(vocabularies: list[Vocabulary], texts: Sequence[str]) -> sparse.csr_array:
    parts = [tf_idf(each(texts), each.rates) for each in vocabularies if each.terms]
    return sparse.hstack(parts, "csr") if parts else sparse.csr_array((len(texts), 0))
