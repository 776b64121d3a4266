import numpy as np
import pytest

from jaxnn import features, io, jobs


def test_each_kind_has_a_row_for_every_frame(model, folder, tmp_path):
    (folder / "broken.wav").touch()
    found = {}
    for what in "posteriors", "loglikes", "bottleneck", "tandem", "fbank", "mfcc":
        results = jobs.export(folder, tmp_path, what, model)
        assert [result.status for result in results] == ["failed"] + ["ok"] * 6
        found[what] = np.load(tmp_path / f"{what}.npz")["speaker1/001"]
    (expected,) = features.extract([io.read_audio(folder / "speaker1/001.wav")[0]])
    np.testing.assert_allclose(found["fbank"], expected, atol=1e-4)
    np.testing.assert_allclose(found["mfcc"], features.mfcc(expected), atol=1e-2)
    np.testing.assert_allclose(found["posteriors"].sum(axis=1), 1, atol=1e-4)
    priors = np.exp(model.acoustic.scorer.log_priors)
    np.testing.assert_allclose(np.exp(found["loglikes"]) * priors, found["posteriors"], atol=1e-5)
    assert {len(rows) for rows in found.values()} == {len(expected)}
    with pytest.warns(UserWarning, match="files: fbank.npz$"):
        jobs.export(folder, tmp_path, "fbank", channel=1)  # All fail.
    assert len(np.load(tmp_path / "fbank.npz.stale")) == 6


def test_kaldi_reads_our_archives_and_we_train_on_kaldis(tones, folder, tmp_path):
    kaldi = pytest.importorskip("kaldi_native_io")
    jobs.export(folder, tmp_path, "fbank")
    jobs.export(folder, tmp_path, "fbank", format="ark")
    rows = dict(np.load(tmp_path / "fbank.npz"))
    with kaldi.RandomAccessFloatMatrixReader(f"scp:{tmp_path}/fbank.scp") as reader:
        for name, expected in rows.items():
            np.testing.assert_array_equal(reader[name], expected)

    labels = {name: (own.max(axis=1) > 20).astype(int) for name, own in rows.items()}
    with kaldi.Int32VectorWriter(f"ark:{tmp_path}/labels.ark") as writer:
        for name, own in labels.items():
            writer.write(name, own.tolist())
    archive, network = tmp_path / "fbank.ark", tmp_path / "network"
    jobs.train_on_frames(archive, tmp_path / "labels.ark", network, recipe=tones.recipe)
    jobs.export(archive, tmp_path, "loglikes", network)
    for name, scores in np.load(tmp_path / "loglikes.npz").items():
        assert np.mean(scores.argmax(axis=1) == labels[name]) > 0.85
