import os
import subprocess
import sys

import pytest

from jaxnn import asr, jobs


def test_train_decode_score_and_align(run, tones, folder, tmp_path):
    corpus = tones.write(tmp_path / "train", tones.corpus(40, seed=1))
    (corpus / "[red]bad.wav").touch()
    model, lexicon = tmp_path / "m", tones.write_lexicon(tmp_path / "lexicon")
    status, output, messages = run("train", corpus, model, "--lexicon", lexicon, "--recipe", "gmm")
    assert (status, output) == (0, "") and "left out: [red]bad" in messages

    assert run("decode", folder, tmp_path / "out", "--model", model)[0] == 0
    status, output, _ = run("score", folder, tmp_path / "out/text")
    assert status == 0 and output.startswith("word error: 0.00%")
    assert run("align", corpus, tmp_path / "grids", "--model", model)[0] == 1
    one = "align", folder / "speaker0/000.wav", tmp_path / "one", "--model", model, "--text"
    assert run(*one, (folder / "speaker0/000.lab").read_text())[0] == 0
    assert run(*one, "?")[0] == 2


def test_an_error_is_one_line_that_names_the_file(run, folder, tmp_path):
    status, _, messages = run("align", folder, tmp_path / "out", "--model", tmp_path / "none")
    assert (status, messages) == (2, f"error: {tmp_path / 'none'}: No such file or directory\n")


@pytest.mark.parametrize(
    ("module", "unwanted"),
    [
        ("cli", "jax"),
        ("nn", "jaxnn.hmm"),
        ("hmm", "jaxnn.features"),
        ("features", "jaxnn.language"),
    ],
)
def test_an_import_loads_no_later_layer(module, unwanted):
    code = f"import sys, jaxnn.{module}; sys.exit({unwanted!r} in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_the_demo_recognises_prompts_that_it_has_not_heard(tmp_path):
    result = jobs.demo(tmp_path, recipe=asr.Recipe(width=64, epochs=5, mmi=0.0))
    assert result.score.word_error < 20
    assert (tmp_path / "example.png").read_bytes().startswith(b"\x89PNG")
    assert "ooTextFile" in (tmp_path / "example.TextGrid").read_text()
    said = [
        {line.partition(" ")[2] for line in path.read_text().splitlines()}
        for path in jobs.DEMO_CORPUS.glob("*/*/*.trans.txt")
    ]
    assert len(said) == 2 and not said[0] & said[1]


def test_aligning_imports_nothing_that_it_does_not_need(model_file, folder, tmp_path):
    command = [sys.executable, "-X", "importtime", "-m", "jaxnn", "align", folder, tmp_path / "out"]
    environment = {"JAX_COMPILATION_CACHE_DIR": str(tmp_path / "cache")} | dict(os.environ)
    ran = subprocess.run(
        [*command, "--model", model_file],
        capture_output=True,
        text=True,
        env=environment,
        check=True,
    )
    imported = {line.rpartition("|")[2].strip() for line in ran.stderr.splitlines()}
    assert "jax" in imported and not imported & {
        "optax",
        "numba",
        "flax",
        "matplotlib",
        "inflect",
        "rich.console",
    }


def test_slips_with_paths_are_understood_or_named(run, model_file, folder, tmp_path):
    audio, text = folder / "speaker0/000.wav", folder / "speaker0/000.lab"
    options = "--model", model_file, "--format", "json", "--text", text
    status, _, messages = run("align", audio, tmp_path / "out", *options)
    assert status == 0 and f"with {model_file}" in messages
    assert f'"text": "{text.read_text()}"' in (tmp_path / "out/000.json").read_text()

    status, _, messages = run("decode", model_file, folder)
    assert status == 2 and "--model" in messages and not (folder / "report.json").exists()
    status, _, messages = run("train", folder, f"{tmp_path}/models/")
    assert status == 2 and "is a folder" in messages and not (tmp_path / "models").exists()
