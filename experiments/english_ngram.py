"""The English model's trigram: PocketSphinx's, mixed with novels and transcripts, and pruned.

python experiments/english_ngram.py CORPORA OUT.arpa

CORPORA is the folder that docs/figures.md describes. The `pocketsphinx` package must be installed.
"""

import sys
from collections.abc import Container, Iterable, Sequence
from itertools import chain
from pathlib import Path

import numpy as np
import pocketsphinx
from calibration_speech import calibration_speakers

from jaxnn import io
from jaxnn.io.corpus import find_entries
from jaxnn.io.language_models import read_sentences
from jaxnn.language.ngram import END, FIRST_WORD, START, UNKNOWN, NGram, train_ngram, trie
from jaxnn.language.ngram.tokens import MARKS
from jaxnn.language.text import words_of

SHARES = 0.62, 0.26, 0.12  # Of PocketSphinx's trigram, the novels' and the transcripts'.
MOST_WORDS = 45_000
LEAST_GAIN = 3e-8  # An n-gram stays if it lowers the entropy by so many nats a word.
CORPORA = "commonvoice", "speechocean", "librispeech"


def english_ngram(corpora: Path, known: Container[str]) -> NGram:
    """A trigram over the commonest of the `known` words."""
    return pruned(mixed(sources(corpora), SHARES, known, MOST_WORDS), LEAST_GAIN)


def sources(corpora: Path) -> list[NGram]:
    novels = read_sentences(corpora / "librispeech/lm-text.txt.xz")
    said = transcripts(corpora / name / "train" for name in CORPORA)
    calibrating = chain(*calibration_speakers(corpora).values())
    tested = transcripts([*(corpora / name / "dev" for name in CORPORA), *calibrating])
    return [
        read_sphinx(Path(pocketsphinx.get_model_path("en-us/en-us.lm.bin"))),
        train_ngram(novels, min_count=(1, 2)),
        train_ngram(sorted(said - tested)),  # Prompts are read by many, so each counts once.
    ]


def transcripts(folders: Iterable[Path]) -> set[str]:
    return {" ".join(words_of(one.text())) for folder in folders for one in find_entries(folder)}


def read_sphinx(path: Path) -> NGram:
    """A trigram in Sphinx's binary format. PocketSphinx's own ARPA writer crashes on this one.

    It is a trie from the last word backwards. Its rows are packed bits, which hold a word, 16-bit
    indices into tables of logs to the base 1.0001, and where the row's children begin.
    """
    with path.open("rb") as file:
        assert file.read(20) == b"Trie Language Model\3"
        *counts, _ = np.fromfile(file, "<u4", 4).tolist()
        logs = np.fromfile(file, "<f4", 3 << 16).reshape(3, -1) * np.log(1.0001)
        unigrams = np.fromfile(file, "<f4,<f4,<u4", counts[0] + 1)

        def columns(rows: int, *widths: int) -> list[np.ndarray]:
            size = (rows + 1) * sum(widths)
            bits = np.unpackbits(np.fromfile(file, "u1", (size + 7) // 8 + 8), bitorder="little")
            fields = np.split(bits[:size].reshape(rows + 1, -1), np.cumsum(widths[:-1]), axis=1)
            return [one @ (1 << np.arange(one.shape[1], dtype=np.int32)) for one in fields]

        word_bits = counts[0].bit_length()
        seconds, backoffs, weights, firsts = columns(
            counts[1], word_bits, 16, 16, counts[2].bit_length()
        )
        thirds, last_weights = columns(counts[2], word_bits, 16)
        spellings = file.read()[4:-1].decode().split("\0")

    words = [word for word in spellings if word not in MARKS]
    tokens = np.array(list(map(numbering(words).get, spellings)))
    # The header overstates the number of bigrams, so the pointers say where each order ends.
    lasts = np.repeat(tokens, np.diff(unigrams["f2"]))
    bigrams = np.column_stack([tokens[seconds[: len(lasts)]], lasts])
    tails = np.repeat(bigrams, np.diff(firsts[: len(bigrams) + 1]), axis=0)
    trigrams = np.column_stack([tokens[thirds[: len(tails)]], tails])
    orders = (
        (tokens[:, None], *(unigrams[name] * np.log(1.0001) for name in ("f0", "f1"))),
        (bigrams, logs[0, weights], logs[1, backoffs]),
        (trigrams, logs[2, last_weights], np.zeros(len(trigrams))),
    )
    entries = (
        trie.Entries(grams, *(one[: len(grams)].astype(np.float32) for one in values))
        for grams, *values in orders
    )
    return NGram(words, trie.build(list(entries)))


def numbering(words: Sequence[str]) -> dict[str, int]:
    return {word: token for token, word in enumerate([*MARKS, *words])}


def renumbering(old: Sequence[str], new: Sequence[str]) -> np.ndarray:
    """The token among `new` words of each token among `old` ones, or -1."""
    tokens = numbering(new)
    return np.array([tokens.get(word, -1) for word in [*MARKS, *old]])


def chances(tables: Sequence[trie.Table], grams: np.ndarray) -> np.ndarray:
    """The probability of each row's last token after its others."""
    order = grams.shape[1]
    return np.exp(
        trie.score_tokens(tables[:order], grams.ravel())[0][order - 1 :: order], dtype=float
    )


def mixed(
    models: Sequence[NGram], shares: Sequence[float], known: Container[str], most_words: int
) -> NGram:
    """Each n-gram of any model, with the weighted mean of its probabilities under all."""

    def mean(words: Sequence[str], grams: np.ndarray) -> np.ndarray:
        each = (chances(one.tables, renumbering(words, one.words)[grams]) for one in models)
        return sum(share * own for share, own in zip(shares, each, strict=True))

    words = sorted({word for one in models for word in one.words if word in known} - {UNKNOWN})
    ranks = np.argsort(-mean(words, FIRST_WORD + np.arange(len(words))[:, None]), kind="stable")
    words = [words[at] for at in ranks[:most_words]]
    orders = []
    for listed in zip(*(trie.entries(one.tables) for one in models), strict=True):
        pairs = zip(models, listed, strict=True)
        grams = np.vstack([renumbering(one.words, words)[own.tokens] for one, own in pairs])
        grams = grams[(grams >= 0).all(axis=1)]
        weights = np.log(mean(words, grams), dtype=np.float32)
        orders.append(trie.Entries(grams, weights, np.zeros_like(weights)))
    return normalised(words, orders)


def normalised(words: Sequence[str], orders: Sequence[trie.Entries]) -> NGram:
    """The model of these n-grams, with the back-off weights that make each history sum to 1."""
    tables = trie.build(orders)
    tables[0].weights[START] = -np.inf
    tables[0].weights[:] -= np.logaddexp.reduce(tables[0].weights, dtype=float)
    for size, listed in list(enumerate(trie.entries(tables)))[1:]:
        own, lower = spare(tables, size, listed.tokens)
        tables[size - 1].backoffs[:] = np.log(own / lower)
    return NGram(words, tables)


def spare(tables: Sequence[trie.Table], size: int, grams: np.ndarray) -> list[np.ndarray]:
    """For each history: the probability of its unlisted words, and theirs one order down."""
    listed = np.exp(tables[size].weights), chances(tables, grams[:, 1:])
    sums = (np.bincount(tables[size].histories, one, len(tables[size - 1].keys)) for one in listed)
    return [np.maximum(1 - one, 1e-4) for one in sums]


def pruned(model: NGram, least_gain: float) -> NGram:
    """Without the n-grams that change the model least, by relative entropy (Stolcke 1998)."""
    tables, orders = model.tables, list(trie.entries(model.tables))
    reach = np.exp(tables[0].weights, dtype=float)  # The probability of each history.
    reach[START] = reach[END]
    for size in range(1, model.order):
        grams, histories = orders[size].tokens, tables[size].histories
        own, lower = np.exp(tables[size].weights, dtype=float), chances(tables, grams[:, 1:])
        left, lower_left = (one[histories] for one in spare(tables, size, grams))
        backoff = (left + own) / (lower_left + lower)  # Once the n-gram is gone.
        gain = own * np.log(own / (backoff * lower)) + left * np.log(left / lower_left / backoff)
        kept = reach[histories] * gain >= least_gain
        orders[size] = trie.Entries(*(column[kept] for column in orders[size]))
        reach = reach[histories] * own
    return normalised(model.words, orders)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    ngram = english_ngram(Path(sys.argv[1]), set(io.load_model().lexicon.spellings))
    io.write_arpa(sys.argv[2], ngram)
    print(ngram)
