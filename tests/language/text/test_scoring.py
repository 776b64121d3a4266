import re
import shutil
import subprocess

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxnn.errors import InputError
from jaxnn.language.text.scoring import score


@pytest.mark.parametrize(
    ("reference", "hypothesis", "words", "errors"),
    [
        ("İyi akşamlar Işık KIZ", "iyi akşamlar ışık kız", 4, 0),
        ("I saw Işık in İZMİR", "i saw IŞIK in izmir", 5, 0),
        ("ılık", "ilik", 1, 1),
        ("STRASSE ΟΔΟΣ ﬁne", "Straße οδοσ fine", 3, 0),
        ("a\u00adsleep—but <UNSURE>so it</UNSURE>", "asleep but so it", 4, 0),
        ("今天天气好。", "今天 天气 坏", 5, 1),
        ("コーヒーとiPhone 12", "コーヒー と iphone 12", 7, 0),
        ("กินน้ำ", "กิ น น้ำ", 3, 0),
        ("한국어 말", "한국 말", 2, 1),
        ("so { um / uh } yes", "so uh yes", 3, 0),
        ("so {um/@} yes {breath}", "so yes", 2, 0),
        ("{ going to / gonna } go", "going too go", 3, 1),
    ],
)
def test_what_counts_as_the_same_word(reference, hypothesis, words, errors):
    result = score([reference], [hypothesis])
    assert (result.words, result.errors) == (words, errors)
    assert (result.character_errors == 0) == (errors == 0)


def test_a_letter_with_its_accents_is_one_character_and_spaces_are_none():
    result = score(["ɛ̃́ba ko", "abc"], ["ɛba ko", "a bc"])
    assert (result.characters, result.character_errors, result.character_error) == (8, 1, 12.5)


@pytest.mark.parametrize(
    ("reference", "hypothesis"),
    [("{ a / { b / c } }", "a"), ("{ a / b", "a"), ("a", "{ a / b }"), ("a " * 50_001, "a")],
    ids=["nested", "unclosed", "in the hypothesis", "too long"],
)
def test_what_cannot_be_scored_is_refused(reference, hypothesis):
    with pytest.raises(InputError, match=r"alternatives|limit"):
        score([reference], [hypothesis])


@given(st.lists(st.sampled_from("abc"), min_size=1), st.lists(st.sampled_from("abc")))
def test_an_alignment_holds_both_texts_in_order(said, heard):
    pairs = score([" ".join(said)], [" ".join(heard)]).alignments[0].pairs
    assert [[pair[side] for pair in pairs if pair[side]] for side in (0, 1)] == [said, heard]


@pytest.mark.skipif(not shutil.which("sctk"), reason="sclite is not installed")
def test_sclite_counts_alternatives_as_we_do(tmp_path):
    random = np.random.default_rng(0)

    def words(least, most):
        return " ".join(random.choice(list("abcdef"), random.integers(least, most + 1)))

    def slot():
        return (
            f"{{ {words(1, 2)} / {words(0, 2) or '@'} }}" if random.random() < 0.3 else words(1, 1)
        )

    said = [f"{' '.join(slot() for _ in range(6))} z" for _ in range(300)]
    heard = [words(3, 9) for _ in said]
    for name, texts in {"said": said, "heard": heard}.items():
        (tmp_path / name).write_text("".join(f"{t} (u_{n})\n" for n, t in enumerate(texts)))
    command = "sctk sclite -r said trn -h heard trn -i rm -o pra stdout"
    report = subprocess.check_output(command.split(), cwd=tmp_path, text=True)
    theirs = [tuple(map(int, row.split())) for row in re.findall(r"#I\) (.*)", report)]
    for one, other, (correct, replaced, deleted, inserted) in zip(said, heard, theirs, strict=True):
        ours = score([one], [other])
        assert 3 * ours.errors + ours.substitutions == 4 * replaced + 3 * (deleted + inserted)
        if "@" not in one:  # With it, the rounding of sclite's floats decides between equal costs.
            assert ours[:4] == (correct + replaced + deleted, replaced, inserted, deleted)
