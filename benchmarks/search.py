"""The beam search against Kaldi's `FasterDecoder`.

Both read the same scores on one thread, and Kaldi has the static graph of
`search_graph`. Each runs a range of beams. A row compares the times at which their word errors
come within a margin of the worse of their widest beams' errors. The curves are flat there, so the
speech is half of LibriSpeech dev, 5,000 words, on which the smaller margin is 15 errors.
"""

import hashlib
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure

from benchmarks import search_commands, tasks
from benchmarks.harness import Row, cache, corpus, peer, say
from benchmarks.search_graph import make_graph
from jaxnn import asr, io
from jaxnn.asr.graphs.words import Word
from jaxnn.hmm.beam import Pruning
from jaxnn.language import UNKNOWN, NGram
from jaxnn.language.lexicon.probabilities import Probabilities

MARGINS = 0.3, 1.0  # Points of word error.
MOST_DISAGREEMENT = 1.0
# The same beam prunes more in jaxnn. Kaldi's widest and its cap are those that its recipes use.
BEAMS, KALDI_BEAMS, MAX_TOKENS = (*range(5, 15), 16), (*range(5, 11), 11.5, 13), 7000


class Point(NamedTuple):
    beam: float
    seconds: float
    word_error: float


class Task:
    """A model, a language model and scored speech, with both decoders ready."""

    def __init__(self, name: str, model: asr.Model, lm: NGram, speech: list[asr.Utterance]) -> None:
        lexicon = replace(model.lexicon, probabilities=Probabilities())  # Kaldi's graph has none.
        self.words = [Word(w, () if w == UNKNOWN else lexicon.pronounce(w)) for w in lm.words]
        self.fst, self.graph_seconds = _cached_graph(name, model, lm, self.words)
        self.decoder = asr.Decoder(
            model.acoustic.topology,
            lm,
            lexicon,
            open_vocabulary=False,
            word_weight=model.word_weight,
        )
        emissions, self.texts = tasks.emissions(model, speech), [one.text for one in speech]
        self.scores = [np.float32(one.scale) * one.scores for one in emissions]
        self.seconds = sum(one.duration for one in emissions)

    def jaxnn(self, beam: float) -> Point:
        def best(scores: np.ndarray) -> list[str]:
            search = self.decoder.start(1.0, Pruning(beam, MAX_TOKENS))
            search.advance(scores)
            lattice = self.decoder.finish(search, 0.01)
            return [lattice.words[at] for at in lattice.n_best(1)[0].labels] if lattice else []

        best(self.scores[0])  # The first call compiles.
        began = time.thread_time()
        found = list(map(best, self.scores))
        return Point(beam, time.thread_time() - began, self._error(found))

    def kaldi(self, beam: float) -> Point:
        import kaldi_decoder
        import kaldifst

        options = kaldi_decoder.FasterDecoderOptions(beam=beam, max_active=MAX_TOKENS)
        decoder, found, seconds = kaldi_decoder.FasterDecoder(self.fst, options), [], 0.0
        for rows in self.scores:
            decodable = kaldi_decoder.DecodableCtc(rows)  # A copy, which is not timed.
            began = time.thread_time()
            decoder.decode(decodable)
            path = decoder.get_best_path()[1]
            seconds += time.thread_time() - began
            labels = kaldifst.get_linear_symbol_sequence(path)[2]
            found.append([self.words[label - 1].label for label in labels])
        return Point(beam, seconds, self._error(found))

    def _error(self, found: Sequence[Sequence[str]]) -> float:
        return asr.score(self.texts, list(map(" ".join, found))).word_error


def run() -> Iterator[Row]:
    if not (peer("kaldi_decoder") and peer("kaldifst")):
        return
    if (folder := corpus("librispeech")) and (model := tasks.trained("librispeech")):
        dev, lm = tasks.as_wav("librispeech/dev"), folder / "lm.arpa.xz"
        task = Task("librispeech", model, io.read_arpa(lm), list(io.read_corpus(dev))[::2])
        yield from _compare("LibriSpeech", task)
        yield from search_commands.run(cache("librispeech.model"), lm, dev, task.graph_seconds)


def _compare(name: str, task: Task) -> Iterator[Row]:
    curves = {
        "jaxnn": [task.jaxnn(beam) for beam in BEAMS],
        "Kaldi's FasterDecoder": [task.kaldi(beam) for beam in KALDI_BEAMS],
    }
    _draw(curves, name, task.seconds, cache(f"search-{name.lower()}.png"))
    widest = [curve[-1].word_error for curve in curves.values()]
    if np.ptp(widest) > MOST_DISAGREEMENT:
        raise AssertionError(f"at their widest beams the word errors on {name} are {widest}")
    for margin in MARGINS:
        ours, theirs = (_reaching(curve, max(widest) + margin) for curve in curves.values())
        yield {
            "case": f"beam search on {name}, within {margin} points",
            "peer": "kaldi-decoder",
            "ratio": theirs.seconds / ours.seconds,
            "seconds": ours.seconds,
            "peer_seconds": theirs.seconds,
            "word_error": max(widest) + margin,
            "beam": ours.beam,
            "peer_beam": theirs.beam,
        }


def _reaching(curve: list[Point], word_error: float) -> Point:
    """Where a curve falls to `word_error` for good. Time is interpolated on a log scale."""
    above = [n for n, point in enumerate(curve) if point.word_error > word_error]
    if not above:
        return curve[0]
    before, after = curve[above[-1] : above[-1] + 2]
    share = (before.word_error - word_error) / (before.word_error - after.word_error)
    seconds = before.seconds * (after.seconds / before.seconds) ** share
    return Point(before.beam + share * (after.beam - before.beam), seconds, word_error)


def _draw(curves: dict[str, list[Point]], name: str, audio_seconds: float, path: Path) -> None:
    figure = Figure(figsize=(7, 4.2), layout="constrained")
    axes = figure.subplots()
    for (label, curve), marker in zip(curves.items(), "os", strict=True):
        places = [(audio_seconds / point.seconds, point.word_error) for point in curve]
        axes.semilogx(*np.transpose(places), marker=marker, label=label)
        for point, place in zip(curve, places, strict=True):
            axes.annotate(f"{point.beam:g}", place, (4, -11), textcoords="offset points")
    axes.set_title(f"Search on {name}. Each point is marked with its beam.")
    axes.set(xlabel="times real time, on one thread", ylabel="word error (%)")
    lowest = min(point.word_error for curve in curves.values() for point in curve)
    axes.set_ylim(lowest - 0.7, lowest + 7)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.grid(which="both", alpha=0.2)
    axes.legend()
    figure.savefig(path, dpi=110)
    say(f"drew {path}")


def _cached_graph(name: str, model: asr.Model, lm: NGram, words: list[Word]) -> tuple[Any, float]:
    """Kaldi's graph, and the seconds that it took to make."""
    import kaldifst

    tree = model.acoustic.topology.tree
    arrays = tree.roots, tree.topics, tree.questions, tree.children, *lm.automaton[:-1]
    digest = hashlib.sha256(repr((model.phones, model.word_weight, words)).encode())
    for array in arrays:
        digest.update(array.tobytes())
    path = cache(f"{name}-{digest.hexdigest()[:12]}.fst")
    if not (took := path.with_suffix(".seconds")).exists():
        say(f"making Kaldi's graph for {name}, once")
        began = time.process_time()
        make_graph(model, lm.automaton, words).write(str(path))
        took.write_text(str(time.process_time() - began))
    return kaldifst.StdConstFst.read(str(path)), float(took.read_text())
