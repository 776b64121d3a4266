import pytest
import soundfile

from jaxnn import jobs


def test_words_phones_and_hours(model, folder, tmp_path):
    (folder / "speaker0/000.lab").write_text("Sawe, aces [cough] sawe!")
    (folder / "speaker1/001.lab").write_text("easy " * 100)
    found = jobs.validate(folder, model)
    assert found.unknown_words.most_common() == [("sawe", 2), ("aces", 1)]
    assert found.guessed.keys() == {"sawe", "aces"} and found.usable == 5
    seconds = soundfile.info(folder / "speaker1/004.wav").duration
    assert found.hours["speaker1"] == pytest.approx(seconds / 3600)
    with pytest.warns(UserWarning, match="guessed"):
        aligned = jobs.align(folder, tmp_path / "out", model)
    assert found.failures == [result for result in aligned if result.status == "failed"] != []

    (tmp_path / "lexicon").write_text("sawe s ɔ\naces E S\n", "utf-8")
    found = jobs.validate(folder, model, lexicon=tmp_path / "lexicon")
    assert found.missing_phones == ["s", "ɔ"] and found.unknown_words["easy"] >= 100
    (tmp_path / "lexicon").write_text("<unk> spn\naces E S\n")
    assert not jobs.validate(folder, model, lexicon=tmp_path / "lexicon").missing_phones
    assert not jobs.validate(folder, for_training=True).unknown_words  # Letters spell every word.


def test_lossy_audio_is_checked_at_its_end(tones, tmp_path):
    samples = tones.say(["easy", "saw"] * 5)[0].samples
    for name in "whole.mp3", "whole.ogg", "cut.mp3", "cut.ogg":
        soundfile.write(tmp_path / name, samples, 16000)
        (tmp_path / name).with_suffix(".lab").write_text("easy")
        if "cut" in name:
            content = (tmp_path / name).read_bytes()
            (tmp_path / name).write_bytes(content[: len(content) * 4 // 5])
    failures = jobs.validate(tmp_path, for_training=True).failures
    assert [result.id for result in failures] == ["cut.mp3", "cut.ogg"]


def test_a_check_for_training_leaves_out_what_training_does(tones, folder, tmp_path, monkeypatch):
    monkeypatch.setattr("jaxnn.asr.training.filtering._LONGEST_MINUTES", 0.1)
    tones.write(folder, [tones.say(["easy"] * 20, id="long")[0]])
    (folder / "speaker0/000.lab").write_text("sawe aces")  # Both can be guessed.
    (folder / "speaker1/001.lab").write_text("oh море", "utf-8")
    lexicon = tones.write_lexicon(tmp_path / "lexicon")
    found = jobs.validate(folder, lexicon=lexicon, for_training=True)
    assert [result.id for result in found.failures] == ["long", "speaker1/001"]
    training = jobs.train(folder, tmp_path / "model", lexicon=lexicon, recipe="gmm")
    assert found.failures == training.left_out
