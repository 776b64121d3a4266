import pytest

from jaxnn import jobs
from jaxnn.errors import InputError

CALL = "x {} 1.0 0.3 yes\nx {} {} 0.3 no\n"


@pytest.fixture
def score(tmp_path):
    def call(said, heard, suffixes=(".txt", ".txt"), **options):
        paths = [tmp_path / f"{n}{suffix}" for n, suffix in zip("rh", suffixes, strict=True)]
        for path, text in zip(paths, (said, heard), strict=True):
            path.write_text(text, "utf-8")
        return jobs.score(*paths, **options)

    return call


@pytest.mark.parametrize(
    "heard",
    [
        "a cat sat down (ann_1)\ncall home (bo_2)\n",
        ";; A comment\n<s> call home </s> (bo_2 -1234)\n\na cat sat down(ann_1)",
        "ann_1 a cat sat down\nbo_2 call (home)\n",
    ],
)
def test_an_id_may_come_first_or_last(score, heard):
    result = score("the cat sat down (ann_1)\ncall home (bo_2)\n", heard)
    assert result[:4] == (6, 1, 0, 0)
    assert {name: own.word_error for name, own in result.by_speaker().items()} == {
        "ann": 25,
        "bo": 0,
    }


@pytest.mark.parametrize(
    ("said", "heard", "words", "errors"),
    [
        ("the cat sat\ncall home\n", "the cat\ncall home\n", 5, 1),
        ("a cat sat", "a cat", 3, 1),
        ("Yes, now.\nyes\nYes, go\n", "yes now\n\nyes go\n\n", 5, 1),
        ("今天好\n", "今天好\n", 3, 0),
    ],
)
def test_lines_without_ids_are_paired_only_when_asked(score, said, heard, words, errors):
    with pytest.raises(InputError, match="--ids none"):
        score(said, heard)
    result = score(said, heard, ids="none")
    assert (result.words, result.errors) == (words, errors)


def test_ids_that_are_words_can_be_confirmed(score):
    assert score("intro go on\n", "intro go\n", ids="first")[:4] == (2, 0, 0, 1)


def test_each_channel_of_a_ctm_file_is_scored_by_itself(score):
    said, ctm = CALL.format(1, 2, 1.02), (".ctm", ".ctm")
    assert score(said, CALL.format("A", "B", 0.98), ctm)[:4] == (2, 0, 0, 0)
    assert score(said, CALL.format(2, 1, 1.02), ctm)[:4] == (2, 2, 0, 0)
    assert score(CALL.format(0, 0, 2), CALL.format(1, 1, 2), ctm).errors == 0


@pytest.mark.parametrize(
    ("said", "heard", "suffixes", "message"),
    [
        ("x yes no", CALL.format(1, 2, 2), (".txt", ".ctm"), "has 2 channels"),
        (CALL.format(1, 1, 2), CALL.format(1, 2, 2), (".ctm", ".ctm"), "channel 2 that"),
        ("x 1 ann 0 2 yes no", CALL.format(1, 1, 2), (".stm", ".ctm"), "STM is not read"),
        ("x yes", "x 1 0.10 0.30 yes", (".txt", ".txt"), "must be named .ctm"),
        ("a (u1)\nb (u2)\nc\n", "u1 a", (".trn", ".txt"), "line 3: it does not end with an id"),
        ("u1 { a / b", "u1 a", (".txt", ".txt"), "u1: alternatives"),
    ],
)
def test_what_would_give_a_wrong_rate_is_refused(score, said, heard, suffixes, message):
    with pytest.raises(InputError, match=message):
        score(said, heard, suffixes)


def test_subtitles_are_scored_by_their_words(score):
    cue = "1\n00:00:00,000 --> 00:00:01,000\n<i>Go</i> {}\n"
    assert score(cue.format("home"), cue.format("on"), (".srt", ".srt"))[:4] == (2, 1, 0, 0)
