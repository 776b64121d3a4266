import numpy as np
import pytest

from jaxnn import io
from jaxnn.errors import InputError
from jaxnn.hmm import Lattice

# Words on nodes that are out of order, long names, a comment, quotes and scales.
FOREIGN = """# From another recogniser
VERSION=1.0
base=10 lmscale=2.0\twdpenalty=-1.0
NODES=5 LINKS=5
I=0 t=0.90 W=!NULL
I=1 time=0.90 WORD="new york"
I=2 t=0.40 W='em v=1
I=3 t=0.00 W=!NULL
I=4 t=0.50 W=caf\\303\\251
J=0 S=1 E=0
J=1 START=2 END=1 acoustic=-4 language=-1
J=2 S=3 E=2 a=-2 l=-1
J=3 S=3 E=4 a=-6 l=-1
J=4 S=4 E=1 a=-4 l=-1
"""


@pytest.mark.parametrize("name", ["x.slf", "x.slf.gz"])
def test_any_word_survives_a_file(tmp_path, name):
    words = ("'em", "don't", '"so"', "'a'", "a\\101", "a b\nJ=9", "!NULL", "<s>", "née\u2028", "#")
    count = len(words) + 1
    arcs = (
        range(count),
        range(1, count + 1),
        [*range(count - 1), -1],
        -np.arange(count),
        [-1] * count,
    )
    lattice = Lattice.of(np.arange(count + 1) / 100, *arcs, words)
    io.write_lattice(tmp_path / name, lattice, id="my talk\nN=1")
    again = io.read_lattice(tmp_path / name)
    assert again.words == words
    for field in "times", "sources", "targets", "labels", "acoustic", "language":
        assert getattr(again, field) == pytest.approx(getattr(lattice, field))


def test_another_tool_s_lattice(tmp_path):
    (tmp_path / "x.slf").write_text(FOREIGN)
    lattice = io.read_lattice(tmp_path / "x.slf")
    texts, scores = zip(*lattice.sentences(5), strict=True)
    assert texts == ("'em new york", "café new york")
    assert scores == pytest.approx(np.log(10) * np.array([-6 - 4 - 2, -10 - 4 - 2]) / 2)
    assert [word[1:3] for word in lattice.best_words()] == [(0, 0.4), (0.4, 0.9)]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("J=4 S=4 E=1 a=-4 l=-1\n", "", "header says 5 and 5"),
        ("S=4 E=1", "S=7 E=1", "node 7"),
        ("S=4 E=1", "S=0 E=1", "loop"),
        ("S=4 E=1", "S=4 E=2", "back in time"),
        ("S=4 E=1", "S=2 E=4", "one last node"),
        ("a=-6", "a=nan", "a= must give a number"),
        ("base=10", "base=0", "logs"),
        ("VERSION=1.0", "0 1 hello 0.5", "line 2: not HTK's SLF"),
        ("VERSION=1.0", "SUBLAT=x", "sub-lattices"),
    ],
)
def test_a_bad_lattice_is_refused_with_its_cause(tmp_path, old, new, cause):
    (tmp_path / "x.slf").write_text(FOREIGN.replace(old, new))
    with pytest.raises(InputError, match=f"x.slf: .*{cause}"):
        io.read_lattice(tmp_path / "x.slf")
