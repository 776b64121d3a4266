import pytest

from jaxnn.errors import InputError
from jaxnn.io import read_lexicon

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
        "read\t1\tR IY1 D\nread\t1e-2\tR EH1 D\na\t1\tAH0\n",
        "read\t0.99\t0.2\t1.0\t1.1\tR IY1 D\nread\t1\t0.1\t2\t0.9\tR EH1 D\na\tAH0\n",
    ],
)
def test_every_layout_gives_the_same_lexicon(tmp_path, content):
    assert read(tmp_path, content) == EXPECTED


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
