"""Training survives being stopped, and runs on more than memory, devices or one process holds."""

import errno
import os
import random
import socket
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import jax
import pytest

from jaxnn import asr, io, jobs, nn
from jaxnn.acoustic import examples
from jaxnn.asr.training import shards
from jaxnn.errors import InputError


@pytest.fixture(scope="module")
def inputs(tones, tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    tones.write(folder / "corpus", tones.corpus(60, seed=1))
    tones.write_lexicon(folder / "lexicon.txt")
    lines = [f"{name} = {size}\n" for name, size in tones.sizes.items()]
    (folder / "recipe.toml").write_text("".join(lines) + "realignment = true")
    return folder


def train(inputs, model, **options):
    options = {"lexicon": inputs / "lexicon.txt", "recipe": inputs / "recipe.toml"} | options
    return jobs.train(inputs / "corpus", model, **options)


def start(inputs, model, *options, devices=1):
    command = [sys.executable, "-m", "jaxnn", "train", inputs / "corpus", model, *options]
    command += ["--lexicon", inputs / "lexicon.txt", "--recipe", inputs / "recipe.toml"]
    settings = {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(devices)}
    settings |= {"JAX_COMPILATION_CACHE_DIR": str(inputs / "cache")}
    return subprocess.Popen(command, env=os.environ | settings, stderr=subprocess.PIPE, text=True)


def finish(process):
    messages = process.communicate(timeout=600)[1]
    assert process.returncode == 0, messages
    return messages


def wait_for(model, name, process):
    while process.poll() is None and not any(Path(f"{model}.work").glob(f"*{name}*")):
        time.sleep(0.005)


def stopping_at(stage, share):
    def stop(now, done, total):
        if now == stage and done >= share * total:
            raise KeyboardInterrupt

    return stop


@pytest.fixture(scope="module")
def whole(inputs):
    train(inputs, inputs / "whole.model")
    return (inputs / "whole.model").read_bytes()


def assert_same(path, whole, tones):
    if jax.default_backend() == "cpu":  # A GPU's sums have no fixed order.
        assert path.read_bytes() == whole
    assert tones.word_error(io.load_model(path)) < 10
    assert not Path(f"{path}.work").exists()


def test_ctrl_c_costs_only_the_unfinished_work(inputs, whole, tones, tmp_path):
    for stage, share in (
        ("Flat start", 0.5),
        ("Training the network", 0.3),
        ("Realigning the corpus", 1),
    ):
        with pytest.raises(KeyboardInterrupt):
            train(inputs, tmp_path / "model", on_progress=stopping_at(stage, share))
    shares = {}
    train(inputs, tmp_path / "model", on_progress=lambda *call: shares.setdefault(call[0], call))
    _, done, total = shares["Training the network"]
    assert done > total / 2 and "Flat start" not in shares
    assert_same(tmp_path / "model", whole, tones)


def test_a_full_disk_costs_only_the_unfinished_work(inputs, whole, tones, tmp_path, monkeypatch):
    write, room = Path.write_bytes, 0

    def until_full(path, content):
        nonlocal room
        if (room := room - 1) < 0:
            write(path, content[: len(content) // 2])
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return write(path, content)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", until_full)
        for room in 2, 12:  # noqa: B007
            with pytest.raises(InputError, match="No space left"):
                train(inputs, tmp_path / "model")
    train(inputs, tmp_path / "model")
    assert_same(tmp_path / "model", whole, tones)


def test_kills_at_random_moments_leave_the_same_model(inputs, tmp_path):
    finish(start(inputs, tmp_path / "whole"))
    moments = random.Random(0)
    for name in "frames", "network", "realigned":
        process = start(inputs, tmp_path / "model")
        wait_for(tmp_path / "model", name, process)
        time.sleep(moments.uniform(0, 0.15))
        process.kill()
        process.communicate()
    finish(start(inputs, tmp_path / "model"))
    assert (tmp_path / "model").read_bytes() == (tmp_path / "whole").read_bytes()
    endings = "", ".history.jsonl", ".history.png"
    kept = [name + ending for name in ("model", "whole") for ending in endings]
    assert sorted(path.name for path in tmp_path.iterdir()) == kept


def test_nothing_stale_is_reused(tones):
    speech, recipe, store = tones.corpus(12, seed=1), replace(tones.recipe, scorer="gmm"), {}

    lexicon = tones.lexicon.with_guesser()

    def starts_again(speech=speech, lexicon=lexicon, recipe=recipe, **more):
        try:
            stop = stopping_at("Flat start", 0)
            asr.train(speech, lexicon, recipe=recipe, store=store, on_progress=stop, **more)
        except KeyboardInterrupt:
            return True
        return False

    asr.train(speech, lexicon, recipe=recipe, store=store)
    assert not starts_again()
    for change in {"samples": speech[0].samples[::-1]}, {"text": "oh"}, {"speaker": "other"}:
        assert starts_again([speech[0]._replace(**change), *speech[1:]])
    assert starts_again(lexicon=lexicon.updated(lexicon.from_entries([("oh", "A")])))
    assert starts_again(recipe=replace(recipe, units=20)) and starts_again(seed=1)

    def network(activation):
        return lambda inputs, units: nn.mlp([inputs, 8, units], activation=activation)

    own = replace(tones.recipe, epochs=1)
    asr.train(speech, lexicon, recipe=own, network=network("relu"), store=store)
    assert not starts_again(recipe=own, network=network("relu"))
    assert starts_again(recipe=own, network=network("tanh"))


def test_a_run_that_finds_nothing_to_learn_leaves_nothing(folder, tmp_path):
    for transcript in folder.rglob("*.lab"):
        transcript.write_text("")
    with pytest.raises(InputError, match="no utterance"):
        jobs.train(folder, tmp_path / "model")
    assert list(tmp_path.iterdir()) == [folder]


def test_a_corpus_larger_than_memory_is_learnt(inputs, tones, tmp_path, monkeypatch):
    monkeypatch.setattr(examples, "FRAMES_IN_MEMORY", 4000)
    monkeypatch.setattr(shards, "_SHARD_SECONDS", 6)
    monkeypatch.setattr(shards, "_SORTED_SECONDS", 20)
    stages = set()
    training = train(inputs, tmp_path / "model", on_progress=lambda stage, *_: stages.add(stage))
    assert "Aligning the corpus" in stages and not training.left_out
    assert tones.word_error(training.model) < 10


def test_two_devices_learn_as_well_as_one(inputs, tones, tmp_path):
    assert "2 devices (cpu)" in finish(start(inputs, tmp_path / "model", devices=2))
    assert tones.word_error(io.load_model(tmp_path / "model")) == 0


def test_two_processes_resume_after_one_is_killed(inputs, tones, tmp_path):
    def launch():
        with socket.create_server(("127.0.0.1", 0)) as probe:
            options = ["--coordinator", f"127.0.0.1:{probe.getsockname()[1]}", "--processes", "2"]
        return [start(inputs, tmp_path / "model", *options, "--process", n) for n in "01"]

    first, second = launch()
    wait_for(tmp_path / "model", "network", first)
    second.kill()
    for process in second, first:
        process.communicate(timeout=300)
    assert first.returncode and not (tmp_path / "model").exists()
    messages = [finish(process) for process in launch()]
    assert "Flat start" not in messages[0] and "2 devices (cpu)" in messages[0]
    assert "Wrote" not in messages[1]
    assert tones.word_error(io.load_model(tmp_path / "model")) < 10
