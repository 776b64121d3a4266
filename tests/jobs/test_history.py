"""Watching a network train."""

import pytest

from jaxnn import asr, io
from jaxnn.asr.training import monitor
from jaxnn.errors import InputError
from jaxnn.jobs.history import HistoryFiles


def test_a_validation_corpus_is_measured_and_changes_nothing(tones, model, model_file, tmp_path):
    seen = []
    training = asr.train(
        tones.corpus(60, seed=1),
        model.lexicon,
        recipe=tones.recipe,
        valid=tones.corpus(12, seed=99),
        on_epoch=seen.append,
    )
    first, *_, last = seen
    assert seen == training.history and [one.epoch for one in seen] == list(range(1, 13))
    assert last.loss < first.loss and first.frame_accuracy < last.frame_accuracy > 50
    assert [one.epoch for one in seen if one.word_error is not None] == [3, 6, 9, 12]
    assert last.word_error == tones.word_error(training.model)
    io.save_model(tmp_path / "model", training.model)
    assert (tmp_path / "model").read_bytes() == model_file.read_bytes()


def test_history_files_replace_only_their_own_kind(tmp_path):
    files = HistoryFiles(tmp_path / "model", None)
    files.add(asr.Epoch(1, 1, 0.5, 2.0, 50.0))
    files.finish()
    assert len(list(tmp_path.glob("model.history.*"))) == 2
    HistoryFiles(tmp_path / "model", None).finish()  # As after a GMM, which has no history.
    assert not list(tmp_path.iterdir())
    (tmp_path / "model.history.png").write_text("mine")
    with pytest.raises(InputError, match="is not a history of training"):
        HistoryFiles(tmp_path / "model", None)


def test_validation_is_bounded_and_a_useless_one_is_refused(tones, monkeypatch):
    monkeypatch.setattr(monitor, "_MOST_SECONDS", 10)
    speech = tones.corpus(20, seed=3)
    assert 8 < sum(clip.duration for clip in monitor.validation_clips(speech, False)) <= 10
    with pytest.raises(InputError, match=r"no utterance to validate on.*no transcript"):
        asr.train(speech, valid=[speech[0]._replace(text=None)])
    with pytest.raises(InputError, match="trains only a GMM"):
        asr.train(speech, recipe="gmm", valid=speech)
