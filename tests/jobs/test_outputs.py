"""Runs that are repeated, killed or short of disk space."""

import errno
import json
import shutil
from contextlib import suppress
from pathlib import Path

import pytest

from jaxnn import jobs
from jaxnn.asr import Result
from jaxnn.errors import InputError
from jaxnn.jobs.outputs import OutputFolder


def contents(folder):
    paths = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def test_a_run_that_dies_at_any_save_costs_the_next_nothing(model, folder, tmp_path, monkeypatch):
    def run(out):
        jobs.decode(folder, out, model, format="textgrid")
        return contents(out)

    whole, out, replace, deaths = run(tmp_path / "whole"), tmp_path / "out", Path.replace, []

    def photographed(scratch, target):
        """What a kill would leave just before and just after each file appears."""
        deaths.append(shutil.copytree(out, tmp_path / f"death{len(deaths)}"))
        replace(scratch, target)
        deaths.append(shutil.copytree(out, tmp_path / f"death{len(deaths)}"))

    # The run that dies writes other content than both the run before it and the run after.
    run(out)
    moved = (folder / "speaker0/000.wav").read_bytes()
    shutil.copy(folder / "speaker0/003.wav", folder / "speaker0/000.wav")
    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", photographed)
        changed = run(out)
    (folder / "speaker0/000.wav").write_bytes(moved)
    assert len(deaths) == 2 * len(whole) and changed != whole
    for death in deaths:
        for name in whole:
            assert contents(death)[name] in (whole[name], changed[name])
        assert run(death) == whole


@pytest.mark.parametrize("saves", [0, 3, 6])
def test_a_full_disk_ends_the_run_and_leaves_whole_files(
    model, folder, tmp_path, monkeypatch, saves
):
    jobs.align(folder, tmp_path / "whole", model)
    whole, write, room = contents(tmp_path / "whole"), Path.write_bytes, [True] * saves

    def filling(path, content):
        write(path, content if room else content[:10])
        if not (room and room.pop()):
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(InputError, match="No space left"):
        patch.setattr(Path, "write_bytes", filling)
        jobs.align(folder, tmp_path / "out", model)
    left = contents(tmp_path / "out")
    left.pop(".jaxnn-journal", None)
    assert len(left) == saves and left.items() <= whole.items()
    jobs.align(folder, tmp_path / "out", model)
    assert contents(tmp_path / "out") == whole


@pytest.mark.parametrize("job", [jobs.align, jobs.decode])
def test_a_speakers_output_depends_on_no_one_else(tones, model, tmp_path, monkeypatch, job):
    monkeypatch.setattr("jaxnn.jobs.reading._SHARD_SECONDS", 8)
    monkeypatch.setattr("jaxnn.jobs.reading._BATCH_SECONDS", 14)
    speech, sizes = tones.corpus(30, seed=3), []
    everyone, alone = tones.write(tmp_path / "a", speech), tones.write(tmp_path / "b", speech[1::3])

    def note(stage, done, total):
        sizes.append(len(list(tmp_path.glob("all/*/*.json"))))

    job(everyone, tmp_path / "all", model, format="json", on_progress=note)
    assert any(0 < size < 30 for size in sizes)  # Results were written as they came.
    results = job(alone, tmp_path / "own", model, format="json", keep_spans=False)
    assert contents(tmp_path / "own/speaker1") == contents(tmp_path / "all/speaker1")
    assert [(one.status, one.words) for one in results] == [("ok", ())] * 10


def test_guesses_are_listed_and_a_corrected_list_is_used_and_kept(tones, model, tmp_path):
    utterance, out = tones.say(["easy", "saw", "ace"], id="x")[0], tmp_path / "out"
    corpus = tones.write(tmp_path / "in", [utterance._replace(text="easy sawe, aces")])
    with pytest.warns(UserWarning, match=r"aces, sawe.*guessed\.dict"):
        (result,) = jobs.align(corpus, out, model)
    listed = json.loads((out / "report.json").read_text())[0]["guessed"]
    assert tuple((one["word"], one["phones"]) for one in listed) == result.guessed
    lines = (out / "guessed.dict").read_text().splitlines()
    assert lines == ["\t".join(pair) for pair in sorted(result.guessed)]

    (out / "guessed.dict").write_text("sawe S O A\n")
    with pytest.warns(UserWarning, match=r"say aces\..*guessed-2\.dict"):
        (result,) = jobs.align(corpus, out, model, lexicon=out / "guessed.dict", overwrite=True)
    assert [phone.label for phone in result.phones][3:6] == ["S", "O", "A"]
    assert (out / "guessed.dict").read_text() == "sawe S O A\n"

    (tmp_path / "phrases.txt").write_text("easy saw ace\nsawe\n")
    with pytest.warns(UserWarning, match="say sawe"):
        jobs.decode(corpus, out, model, grammar=tmp_path / "phrases.txt")
    assert json.loads((out / "report.json").read_text())[0]["guessed"][0]["word"] == "sawe"


@pytest.mark.parametrize("name", ["report.json", ".jaxnn-journal"])
@pytest.mark.filterwarnings("ignore:added .stale")
def test_damaged_records_give_our_own_error(tmp_path, damaged, name):
    folder = OutputFolder(tmp_path, "align", [])
    folder.put("text", "ours")
    if name == "report.json":
        folder.report([Result("x")])
    survived = 0
    for content in damaged((tmp_path / name).read_bytes(), 100):
        (tmp_path / "report.json").unlink(missing_ok=True)
        (tmp_path / name).write_bytes(content)
        with suppress(InputError):
            survived += len(OutputFolder(tmp_path, "align", ["text"]).report([Result("x")]))
    assert 0 < survived < 100


def test_a_second_run_into_one_folder_is_refused(model, folder, tmp_path):
    out, refusals = tmp_path / "out", []

    def intrude(stage, done, total):
        with pytest.raises(InputError, match="another run is writing there") as refusal:
            jobs.export(folder, out, "fbank")
        refusals.append(refusal)

    jobs.align(folder, tmp_path / "alone", model)
    jobs.align(folder, out, model, on_progress=intrude)
    assert refusals and contents(out) == contents(tmp_path / "alone")


def test_a_second_training_of_one_model_is_refused(folder, tmp_path):
    def intrude(stage, done, total):
        jobs.train(folder, tmp_path / "new/x.model")

    with pytest.raises(InputError, match="another run is training it"):
        jobs.train(folder, tmp_path / "new/x.model", on_progress=intrude)
    assert not contents(tmp_path / "new")


def run_into(path, command, files):
    """`files` gives each name's id. The ids of the run are a and b."""
    with OutputFolder(path, command, []) as folder:
        for name, id in files.items():
            folder.put(name, name, id)
            folder.count(Result(name))
        folder.report([Result("a"), Result("b")] if "c" not in files.values() else [Result("c")])
    return set(contents(path)) - {"report.json"}


def test_what_a_later_run_supersedes_is_renamed_and_nothing_else(tmp_path):
    (tmp_path / "notes").write_text("the user's")
    run_into(tmp_path, "align", {"c.grid": "c"})
    run_into(tmp_path, "decode", {"text": ""})
    run_into(tmp_path, "align", {"a.grid": "a", "b.grid": "b", "b.flac": "b", "words": ""})
    (tmp_path / "b.grid").write_text("corrected")
    kept = {"notes", "c.grid", "text", "b.grid", "b.flac"}
    with pytest.warns(UserWarning, match="earlier run's files: a.grid, words$"):
        names = run_into(tmp_path, "align", {"a.json": "a"})
    assert names == kept | {"a.json", "a.grid.stale", "words.stale"}
    report = json.loads((tmp_path / "report.json").read_text())
    assert [list(entry["files"]) for entry in report] == [["a.json"], []]
    assert set(report[0]["earlier"]) == names - {"a.json", "notes"}
    assert run_into(tmp_path, "align", {"a.json": "a", "words": ""}) == kept | {
        "a.json",
        "a.grid.stale",
        "words",
    }


def test_a_run_in_which_all_fails_leaves_no_old_result_unmarked(model, folder, tmp_path):
    jobs.decode(folder, tmp_path / "out", model, format="ctm")
    jobs.decode(folder, tmp_path / "out", model)
    before = contents(tmp_path / "out")
    assert "words.ctm" in json.loads(before["report.json"])[0]["earlier"]  # Still true, so kept.
    for path in folder.rglob("*.wav"):
        path.write_bytes(b"")
    with pytest.warns(UserWarning, match="earlier run"):
        jobs.decode(folder, tmp_path / "out", model)
    after = contents(tmp_path / "out")
    del before["report.json"], after["report.json"]
    assert after == {f"{name}.stale": content for name, content in before.items()}


@pytest.mark.parametrize("most_samples", [1000, 10**6])
def test_losing_a_real_share_of_a_file_is_doubtful(
    tones, model, tmp_path, monkeypatch, most_samples
):
    monkeypatch.setattr("jaxnn.jobs.reading._MOST_SAMPLES", most_samples)
    said = tones.say(["easy", "saw", "ace"])[0]
    corpus = tones.write(tmp_path / "in", [said._replace(id=id) for id in ("little", "much")])
    content = (corpus / "much.wav").read_bytes()
    for name, lost in ("little", 1452), ("much", 32000):
        claim = (len(content) - 44 + lost).to_bytes(4, "little")
        (corpus / f"{name}.wav").write_bytes(content[:40] + claim + content[44:])
    little, much = jobs.align(corpus, tmp_path / "out", model)
    assert (little.status, much.status, much.words) == ("ok", "doubtful", little.words)
    assert "truncated" in much.reason and much.doubts[-1].end == pytest.approx(much.duration)
    assert [one.id for one in jobs.validate(corpus, for_training=True).failures] == ["much"]
