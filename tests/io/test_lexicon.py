import gzip

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxnn.errors import InputError
from jaxnn.io import read_lexicon
from jaxnn.jobs import DEMO_CORPUS
from jaxnn.language import Lexicon

EXPECTED = {"read": (("R", "IY1", "D"), ("R", "EH1", "D")), "a": (("AH0",),)}


def read(tmp_path, content, **options):
    (tmp_path / "lexicon").write_bytes(content.encode() if isinstance(content, str) else content)
    return read_lexicon(tmp_path / "lexicon", **options).pronunciations


@pytest.mark.parametrize(
    "content",
    [
        "read\tR IY1 D\nread\tR EH1 D\na\tAH0",
        "\ufeff;;; CMUdict\r\nREAD  R IY1 D\r\nREAD(2)  R EH1 D # past\r\n\r\nA  AH0\r\n",
        "read\t1\tR IY1 D #present\nread\tR EH1 D\na AH0",
        "# words\nread 1.0 R IY1 D\nread 0.5 R EH1 D\na AH0\n",
        '"read"\t"R IY1 D"\n"read"\t"R EH1 D"\n"a"\t"AH0"\n',
        "read 1.0\tR IY1 D\nread 0.5\tR EH1 D\na 1.0\tAH0\n",
        "read\t1\tR IY1 D\nread\t1e-2\tR EH1 D\na\t1\tAH0\n",
        "read\t0.99\t0.2\t1.0\t1.1\tR IY1 D\nread\t1\t0.1\t2\t0.9\tR EH1 D\na\tAH0\n",
        "read\t0,99\tR IY1 D\nread\t0,5\tR EH1 D\na\t1\tAH0\n",
        "read 0,99 R IY1 D\nread 0,5 R EH1 D\na 1 AH0\n",
        "1\tread\tR IY1 D\n2\tread\tR EH1 D\n3\ta\tAH0\n",
        "1. read R IY1 D\n2. read R EH1 D\n3. a AH0\n",
        "read\t7\tR IY1 D\nread\t2\tR EH1 D\na\t9\tAH0\n",
        "read 712 R IY1 D\nread 2 R EH1 D\na 1,523 AH0\n",
        "read\tR IY1 D\t7\nread\tR EH1 D\t2\na\tAH0\t9\n",
        "read R IY1 D 712\nread R EH1 D 2\na AH0 90\n",
        "read\t/R IY1 D/\nread [R EH1 D]\na\t/AH0/\n",
        "read\tR\tIY1\tD\nread\tR\tEH1\tD\n\t\t\t\na\tAH0\t\t\n",
        "\tread\t\tR IY1 D\n\tread\t\tR EH1 D\n\ta\t\tAH0\n",
        "read,R IY1 D\nread,R EH1 D\na,AH0\n",
        '"read";0,5;"R IY1 D"\n"read";0,5;"R EH1 D"\n"a";1;"AH0"\n',
    ],
)
def test_every_layout_gives_the_same_lexicon(tmp_path, content):
    assert read(tmp_path, content) == EXPECTED


@pytest.mark.parametrize(
    "title", ["word\tphones\n", "My own lexicon\n\nWord IPA\n", "Field notes, 2021\t\n"]
)
def test_a_title_is_no_entry(tmp_path, title):
    with pytest.warns(UserWarning, match="passed over a title"):
        assert read(tmp_path, title + "read\tR IY1 D\nread\tR EH1 D\na\tAH0") == EXPECTED


def test_headings_choose_the_columns(tmp_path):
    rows = "No.\tGloss\tIPA\tWord\n1\tto look\tR IY1 D\tread\n2\t\tR EH1 D\tread\n3\tone\tAH0\ta"
    with pytest.warns(UserWarning, match="passed over a title"):
        assert read(tmp_path, rows) == EXPECTED


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("cat\tnoun\tk æ t\nsit\tverb\ts ɪ t\n", "line 1: more than one column has text"),
        ("a\tə\ncat\tk æ t\tchecked\n", "line 2: more than one column has text"),
        ("cat\tnoun\t/kæt/\n", "line 1: more than one column has text"),
        ("cat noun k æ t\nsit verb s ɪ t\n", "line 1: 'noun' seems to be a gloss"),
        ("cat\tk\tæ\tt\tnoun\nsit\ts\tɪ\tt\tverb\n", "line 1: 'noun' seems to be a gloss"),
        ("cat\t/kæt/\ndog\t/dɒg/\n", "line 1: put spaces between the phones of 'kæt'"),
        ("cat\tkæt\ndog\tdɒg\n", "line 1: put spaces between the phones"),
        ("the\tð ə\n\tð i\na\tə\n", "line 2: the word's cell is empty"),
        ("word\tcount\tphones\n\t(%)\t\n", "no entries"),
        ("the\t/ð ə/, /ð i/\n", "line 1: give just one word and one pronunciation"),
    ],
)
def test_what_a_spreadsheet_leaves_ambiguous_is_refused(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content)


@pytest.mark.parametrize(
    "content",
    [
        "ma m a 55\nma2 m a 35\nba b a 214\n",
        "0 Z IH R OW\n1 W AH N\n2 T UW\n",
        "one ONE\ntwo TWO\nsix SIX\nten TEN\nyes YES\nfive FIVE\n",
        'kate "k eI t\nabout\t@ "b aU t\n',
        "cat 12 45 7\ndog 31 9 100\nox 77 18\n",
        "table T EY B AH L\n\nword W ER D\nphones F OW N Z\n",
        "uh schwa\nat A T\nan A N\n",
        "ab alpha beta\nba beta alpha\nga gamma alpha\n",
    ],
)
def test_odd_phones_are_still_phones(tmp_path, content):
    rows = [line.split() for line in content.splitlines() if line]
    assert read(tmp_path, content) == {word: (tuple(phones),) for word, *phones in rows}


def test_long_names_of_phones_are_no_title(tmp_path):
    assert len(read(tmp_path, "<noise> NOISE\nan A N\nat A T\n")) == 3
    assert len(read(tmp_path, "a schwa\nat A T\nthe DH schwa\n")) == 3


@pytest.mark.parametrize("joint", ["\t", " "])
def test_swapped_columns_are_refused(tmp_path, joint):
    rows = [line.split() for line in (DEMO_CORPUS / "lexicon.txt").read_text().splitlines()]
    with pytest.raises(InputError, match="swap the columns"):
        read(tmp_path, "".join(f"{' '.join(phones)}{joint}{word}\n" for word, *phones in rows))


@pytest.mark.parametrize("content", ["$43,000 F AO R\n", "so,then\tS OW\n"])
def test_a_word_may_hold_a_comma(tmp_path, content):
    assert list(read(tmp_path, content)) == content.split()[:1]


def test_the_noise_entries_of_other_tools_need_no_phone_in_the_model(tmp_path):
    content = "!SIL SIL\n<eps>\t1.0\t0.0\t0.0\t0.0\tsil\n[laughter]\tspn\na AH0\n"
    assert list(read(tmp_path, content, phones=["AH"])) == ["a"]
    assert list(read(tmp_path, content, phones=["AH", "spn"])) == ["[laughter]", "a"]


def test_a_digit_can_be_a_phone(tmp_path):
    found = read(tmp_path, "eux 2\noeuf 9 f\ny 1 s\n")
    assert found == {"eux": (("2",),), "oeuf": (("9", "f"),), "y": (("1", "s"),)}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a AH\nb\n", "line 2: the word 'b' has no phones"),
        ("a AH1\nb B IY\n", "line 2: the model has no phone 'B'"),
        ("\n", "no entries"),
        ("é AH".encode("latin-1"), "not UTF-8"),
    ],
)
def test_a_fault_names_the_file_and_the_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=f"lexicon: .*{message}"):
        read(tmp_path, content, phones=["AH"])


def test_phones_that_are_run_together_are_refused(tmp_path):
    with pytest.raises(InputError, match="spaces between the phones"):
        read(tmp_path, "".join(f"w{number}\t/p{number}/\n" for number in range(2001)))


@pytest.mark.parametrize("limit", ["MAX_CHARACTERS", "MAX_LINES"])
def test_a_small_file_cannot_unpack_past_the_limits(tmp_path, monkeypatch, limit):
    monkeypatch.setattr(f"jaxnn.io.lexicon.{limit}", 1000)
    (tmp_path / "words.gz").write_bytes(gzip.compress(b"a AH\n" * 10_000))
    with pytest.raises(InputError, match="limit of 1,000"):
        read_lexicon(tmp_path / "words.gz")


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("lexicons")


phones = st.lists(st.sampled_from(["AH0", "ʃ", "2", "9", "a:", "@"]), min_size=1)


@given(
    st.lists(st.tuples(st.text("aBé'-.2", min_size=1), phones), min_size=1),
    st.sampled_from([" ", "\t", "  ", " 0.5 ", "\t1.0\t", "\t0.9\t0.1\t1.2\t1.0\t"]),
    st.sampled_from(["\n", "\r\n", " # note\n\n"]),
)
def test_any_entries_read_back_in_any_layout(scratch, entries, joint, ending):
    content = "".join(word + joint + " ".join(sounds) + ending for word, sounds in entries)
    assert read(scratch, content) == Lexicon.from_entries(entries).pronunciations


@pytest.mark.filterwarnings("ignore:.*passed over a title")
def test_damage_gives_a_lexicon_or_our_own_error(tmp_path, damaged):
    for content in damaged(b";;; x\nread(2)\t0.9\t0.2\t1\t1.1\tR EH1 D # past\na 1 AH0\n"):
        try:
            found = read(tmp_path, content)
        except InputError as error:
            assert str(tmp_path) in str(error)
        else:
            assert found and all(all(ways) for ways in found.values())


@pytest.mark.parametrize(
    ("name", "words"), [("an4/lexicon.txt", 101), ("voxangeles/lexicon.txt", 1933)]
)
def test_other_projects_lexicons(corpora, name, words):
    assert len(read_lexicon(corpora / name).pronunciations) == words
