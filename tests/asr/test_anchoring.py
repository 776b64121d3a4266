import numpy as np
import pytest

from jaxnn import asr
from jaxnn.acoustic.topology import FILLER, PAUSE
from jaxnn.asr.align import anchoring
from jaxnn.asr.graphs.phone_graphs import NO_WORD
from jaxnn.asr.graphs.words import Word


@pytest.fixture(scope="module")
def script(studio):
    """Sentences for about three minutes, many of them alike."""
    names = [name for name in studio.prompts if name.startswith(("conf", "vm"))]
    return [name for name in names if len(studio.prompts[name].text.split()) > 3][:70]


def homes(result, edges):
    return np.searchsorted(edges, [(word.start + word.end) / 2 for word in result.words]) - 1


def owners(studio, parts):
    counts = [len(studio.prompts[p].text.split()) if isinstance(p, str) else 0 for p in parts]
    return np.repeat(np.arange(len(parts)), counts)


def test_a_long_recording_is_aligned_as_its_sentences_are(studio, script):
    utterance, edges = studio.record(*script)
    result = studio.align(utterance)
    assert result.duration == edges[-1] > 130 and result.text == utterance.text
    alone = studio.aligner.align([studio.prompts[name] for name in script])
    starts = [at + word.start for one, at in zip(alone, edges, strict=False) for word in one.words]
    errors = np.abs(np.subtract([word.start for word in result.words], starts))
    assert errors.mean() < 0.015 and errors.max() < 0.3


@pytest.mark.parametrize("kind", ["speech", "music", "silence"])
def test_minutes_that_the_text_does_not_cover(studio, script, kind):
    other = studio.sound(kind, 130)
    parts = [other, *script[:10], other, *script[10:20], other]
    utterance, edges = studio.record(*parts)
    result = studio.align(utterance)
    assert np.mean(homes(result, edges) == owners(studio, parts)) > 0.98
    assert max(word.end - word.start for word in result.words) < 1.5


def test_a_few_words_between_long_pauses(studio):
    names = ["auth-thankyou", "vm-goodbye", "digits-7", "vm-nomore", "digits-tomorrow"]
    parts = [part for name in names for part in (name, studio.sound("silence", 20))]
    utterance, edges = studio.record(*parts)
    room = studio.sound("noise", edges[-1]) / 200
    result = studio.align(utterance._replace(samples=utterance.samples + room))
    assert homes(result, edges).tolist() == owners(studio, parts).tolist()


@pytest.mark.parametrize("at", [0, 30, 70])
def test_a_page_that_was_never_said(studio, script, at):
    utterance, edges = studio.record(*script)
    texts = [studio.prompts[name].text for name in script]
    unsaid = " ".join(["brown bears climb very high mountains"] * 70)
    result = studio.align(utterance, " ".join([*texts[:at], unsaid, *texts[at:]]))
    first = len(" ".join(texts[:at]).split())
    extra = np.arange(first, first + len(unsaid.split()))
    assert np.mean(np.delete(homes(result, edges), extra) == owners(studio, script)) > 0.99
    assert np.mean([result.words[index].confidence for index in extra]) < 0.05
    assert result.status == "doubtful" and "bears" in result.reason


def test_a_wholly_wrong_transcript_comes_back_doubtful(studio, script):
    text = " ".join(["brown bears climb very high mountains [cough] 不明"] * 40)
    result = studio.align(studio.record(*script)[0], text)
    assert result.status == "doubtful" and result.text == text


def test_a_tiny_vocabulary_at_a_rate_with_no_whole_frames(tones, model):
    words = np.random.default_rng(0).choice(["easy", "saw", "ace", "Sea"], 400).tolist()
    utterance, truth = tones.say(words, rate=22050)
    (result,) = asr.Aligner(model).align([utterance])
    assert result.duration > 160 and result.status == "ok"
    np.testing.assert_allclose([(word.start, word.end) for word in result.words], truth, atol=0.07)


@pytest.mark.parametrize("seed", range(6))
def test_windows_find_what_one_search_of_the_whole_does(monkeypatch, seed):
    random = np.random.default_rng(seed)
    spellings = [random.integers(1, 30, random.integers(2, 6)).tolist() for _ in range(500)]
    stray, unsaid = random.integers(0, 400, 2)
    said = [*spellings[:unsaid], *spellings[unsaid + 60 :]]
    said.insert(stray, random.integers(1, 30, 400).tolist())
    phones = np.concatenate(said).repeat(3)
    scores = np.pad(6.0 * np.eye(30)[phones] - 3, [(0, 0), (0, 1)]).astype(np.float32)
    words = [Word("word", [tuple(map(str, phones))]) for phones in spellings]
    columns = {PAUSE: 0, FILLER: 30} | {str(unit): unit for unit in range(1, 30)}
    monkeypatch.setattr(anchoring, "_WINDOW", 1 << 14)
    whole = anchoring._owners(scores, words, columns, 0.03)
    monkeypatch.setattr(anchoring, "_WINDOW", 256)
    assert np.mean(anchoring._owners(scores, words, columns, 0.03) == whole) > 0.995
    assert abs(np.sum(whole == NO_WORD) - 1200) < 100


@pytest.mark.parametrize("seed", range(40))
def test_segments_are_never_empty_or_unbounded(seed):
    random = np.random.default_rng(seed)
    count = random.integers(1, 400)
    runs = np.column_stack([np.arange(count), np.full(count, NO_WORD)]).ravel()
    lengths = random.choice([0, 1, 10, 200, 15_000], 2 * count + 1, p=[0.4, 0.2, 0.35, 0.04, 0.01])
    steps = np.append(NO_WORD, runs).repeat(lengths)
    steps = np.pad(steps, (max(0, 2001 - len(steps)), 0), constant_values=NO_WORD)
    total = 3 * len(steps) - seed % 3
    cuts, counts = anchoring._cuts(*anchoring._times(steps, count, 0.03), total / 100)
    cuts = np.round(np.multiply(cuts, 100))
    frames, words = np.diff([0, *cuts, total]), np.diff([0, *counts, count])
    assert (frames > 0).all() and (words >= 0).all()
    assert frames[words > 0].min() >= 100 and frames[words > 0].max() < 35_000
