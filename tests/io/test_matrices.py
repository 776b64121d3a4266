import struct
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from jaxnn.errors import InputError
from jaxnn.io import matrices, read_features, read_labels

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
