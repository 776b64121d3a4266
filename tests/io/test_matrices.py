import gzip
import struct
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from jaxnn import jobs
from jaxnn.errors import InputError
from jaxnn.io import archives, matrices, read_features, read_labels

ROWS = np.random.default_rng(0).normal(size=(20, 3)).astype(np.float32)
MATRICES = arrays.arrays(np.float32, arrays.array_shapes(min_dims=2, max_dims=2, min_side=0))
IDS = st.text(st.characters(codec="utf-8", exclude_characters="\0\\"), min_size=1)
WRITERS = {"x.npz": matrices.write_npz, "x.ark": matrices.write_ark}


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("matrices")


@pytest.mark.parametrize("name", WRITERS)
@given(named=st.dictionaries(IDS, MATRICES, max_size=3))
def test_what_is_written_reads_back(scratch, name, named):
    WRITERS[name](scratch / name, named.items())
    np.testing.assert_equal(read_features(scratch / name), named)


@pytest.mark.parametrize("name", WRITERS)
def test_damage_gives_our_own_error(scratch, damaged, name):
    WRITERS[name](scratch / name, [("a", ROWS), ("b", ROWS)])
    survived = 0
    for content in damaged((scratch / name).read_bytes()):
        (scratch / name).write_bytes(content)
        with suppress(InputError):
            survived += bool(read_features(scratch / name))
    assert 0 < survived < 150


def test_a_claimed_size_allocates_nothing(scratch):
    (scratch / "x.ark").write_bytes(b"a \0BFM " + struct.pack("<bibi", 4, 2**31 - 1, 4, 2**31 - 1))
    with pytest.raises(InputError, match="'a': it claims more than the file holds"):
        read_features(scratch / "x.ark")


def test_an_scp_file_gives_its_own_matrices_and_ranges(tmp_path):
    at = matrices.write_ark(tmp_path / "raw.ark", [("a", ROWS), ("b", -ROWS), ("c", ROWS)])
    scp = tmp_path / "data/feats.scp"
    scp.parent.mkdir()
    scp.write_text(f"b {tmp_path}/raw.ark:{at['b']}\npart raw.ark:{at['a']}[2:4,1:2]\n")
    np.testing.assert_equal(read_features(scp), {"b": -ROWS, "part": ROWS[2:5, 1:3]})
    for line, message in {
        "a copy-feats raw.ark - |": "comes from a command",
        "a gone.ark:2": "no such file",
        "a raw.ark:99999": "past the end",
        "a raw.ark:2[x]": "not a range",
    }.items():
        scp.write_text(line)
        with pytest.raises(InputError, match=message):
            read_features(scp)


def test_a_packed_archive_is_read_up_to_a_limit(tmp_path, monkeypatch):
    (tmp_path / "ali.1.gz").write_bytes(gzip.compress(b"a 0 0 3\nb 7\n"))
    np.testing.assert_equal(read_labels(tmp_path / "ali.1.gz"), {"a": [0, 0, 3], "b": [7]})
    monkeypatch.setattr(matrices, "MAX_UNPACKED", 5)
    with pytest.raises(InputError, match="unpacks to over 5 bytes"):
        read_labels(tmp_path / "ali.1.gz")


@pytest.mark.parametrize("seed", range(5))
def test_transition_ids_are_told_from_pdf_ids(tmp_path, seed):
    random = np.random.default_rng(seed)
    states = (3 * random.integers(0, 10, (12, 1)) + np.arange(3)).ravel()
    lengths = random.geometric(0.35, len(states))
    pdfs = np.repeat(states, lengths)
    assert not archives.are_transition_ids([pdfs]) and not archives.are_transition_ids([pdfs + 1])
    for leaving in np.cumsum(lengths) - 1, np.cumsum(lengths) - lengths:  # Kaldi has both orders.
        transitions = 2 * pdfs + 1
        transitions[leaving] += 1
        assert archives.are_transition_ids([transitions])
    (tmp_path / "ali.ark").write_text(f"a {' '.join(map(str, transitions))}\n")
    matrices.write_ark(tmp_path / "feats.ark", [("a", np.ones((len(pdfs), 2)))])
    with pytest.raises(InputError, match="transition ids; convert them with ali-to-pdf"):
        jobs.train_on_frames(tmp_path / "feats.ark", tmp_path / "ali.ark", tmp_path / "model")


def test_kaldis_own_alignments_are_transition_ids(corpora):
    assert archives.are_transition_ids(read_labels(corpora / "formats/kaldi_io/ali.ark").values())


def assert_as_kaldi_reads(path, labels=False):
    kaldi = pytest.importorskip("kaldi_native_io")
    reader = kaldi.SequentialInt32VectorReader if labels else kaldi.SequentialFloatMatrixReader
    with reader(f"ark:{path}") as archive:
        theirs = {name: np.array(values) for name, values in archive}
    ours = (read_labels if labels else read_features)(path)
    assert list(ours) == list(theirs) != []
    for name, values in theirs.items():
        np.testing.assert_allclose(ours[name], values, atol=1e-4)


def test_every_form_that_kaldi_writes(tmp_path):
    kaldi, path = pytest.importorskip("kaldi_native_io"), tmp_path / "x.ark"
    for mode in "ark", "ark,t":
        for make, rows in (
            (kaldi.FloatMatrixWriter, ROWS),
            (kaldi.DoubleMatrixWriter, ROWS.astype(float)),
        ):
            with make(f"{mode}:{path}") as writer:
                writer.write("a", rows)
                writer.write("b", rows[:1])
            assert_as_kaldi_reads(path)
        with kaldi.Int32VectorWriter(f"{mode}:{path}") as writer:
            for name, labels in {"a": [3, 1], "b": [], "c": [7]}.items():
                writer.write(name, labels)
        assert_as_kaldi_reads(path, labels=True)
        with pytest.raises(InputError, match="'a' is not a matrix"):
            read_features(path)
    for method in "kSpeechFeature", "kTwoByteAuto", "kOneByteAuto":
        with kaldi.CompressedMatrixWriter(f"ark:{path}") as writer:
            writer.write("a", ROWS, getattr(kaldi.CompressionMethod, method))
        assert_as_kaldi_reads(path)


@pytest.mark.parametrize("name", ["ali", "feats", "feats_ascii", "feats_compressed"])
def test_another_projects_archives(corpora, name):
    assert_as_kaldi_reads(corpora / f"formats/kaldi_io/{name}.ark", labels=name == "ali")
