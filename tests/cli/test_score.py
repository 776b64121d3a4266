import subprocess
import sys

import pytest

from jaxnn import io, language


def test_details_show_each_speakers_errors_aligned(run, tmp_path):
    (tmp_path / "said").write_text("ann-1 the cat sat down\nann-2 go\nbo-1 天气好\n", "utf-8")
    (tmp_path / "heard").write_text("ann-1 a cat down there\nann-2 go\nbo-1 天气坏\n", "utf-8")
    status, output, _ = run("score", tmp_path / "said", tmp_path / "heard", "--details")
    assert status == 0 and output.startswith("word error: 50.00%")
    assert "speaker ann: word error 60.00%" in output and "ann-2" not in output
    lines = (
        "  said:  the cat sat down *",
        "  heard: a   cat *   down there",
        f"{'S':>10}{'D':>8}{'I':>9}",
    )
    assert "\n".join(lines) in output
    assert "  heard: 天 气 坏\n               S\n" in output


@pytest.mark.parametrize("command", ["score", "lm perplexity"])
def test_small_files_need_neither_jax_nor_numba(tmp_path, command):
    first, text = tmp_path / "first", tmp_path / "text"
    text.write_text("u1 call home\n")
    if command == "score":
        first = text
    else:
        io.write_arpa(first, language.train_ngram(["call home"]))
    line = [sys.executable, "-X", "importtime", "-m", "jaxnn", *command.split(), first, text]
    log = subprocess.run(line, capture_output=True, text=True, check=True).stderr
    loaded = {row.rpartition("|")[2].strip() for row in log.splitlines()}
    assert "numpy" in loaded and not loaded & {"jax", "numba"}
