"""The Montreal Forced Aligner, as found on PATH.

JAXNN_MFA_MODEL names an acoustic model over ARPAbet with stress, such as `english_us_arpa.zip`.
Without one, MFA trains a small model once. That is quicker to load and to run than a released one,
and has no pass for speaker adaptation, so it flatters MFA's times and not its boundaries.
"""

import contextlib
import json
import os
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import soundfile

from benchmarks.harness import cache, corpus, say
from jaxnn.io.kaldi import read_table
from jaxnn.language.lexicon import Lexicon
from jaxnn.machine import usable_cores

_TRAINING_SHARE = 8  # One utterance in so many: 40 minutes.
_RECIPE = {
    "training": [
        {"monophone": {"num_iterations": 12, "max_gaussians": 500}},
        {"triphone": {"num_iterations": 12, "num_leaves": 700, "max_gaussians": 4000}},
    ]
}


def pronounced(lexicon: Lexicon, texts: Iterable[str]) -> dict[str, tuple[tuple[str, ...], ...]]:
    """Every word of some texts, those that jaxnn must guess included."""
    words = sorted({word for text in texts for word in text.lower().split()})
    return {word: lexicon.pronounce(word) for word in words} | lexicon.guesses(words)


class Mfa(NamedTuple):
    program: Path
    dictionary: Path
    model: Path

    @classmethod
    def find(cls, lexicon: Lexicon, texts: list[str]) -> "Mfa | None":
        """MFA with a dictionary of the words of `texts`, or None and a message."""
        if not (program := shutil.which("mfa")):
            say("skipping MFA's rows: install montreal-forced-aligner from conda-forge, on PATH")
            return None
        model = Path(os.environ.get("JAXNN_MFA_MODEL") or cache("mfa-small.zip"))
        mfa = cls(Path(program).resolve(), cache("mfa.dict"), model)
        if "JAXNN_MFA_MODEL" not in os.environ and not model.exists():
            if not (source := corpus("librispeech/train")):
                return None
            mfa._train(source, lexicon, texts)
        mfa._write_dictionary(lexicon, texts)
        return mfa

    @property
    def environment(self) -> dict[str, str]:
        path = f"{self.program.parent}{os.pathsep}{os.environ['PATH']}"
        return os.environ | {"PATH": path, "MFA_ROOT_DIR": str(cache("mfa"))}

    def command(self, source: Path, out: Path, *options: str) -> list:
        """`mfa align` for a folder, and for one file the quicker `mfa align_one`."""
        if source.is_dir():
            inputs = ["align", "--clean", "--num_jobs", str(usable_cores()), source]
        else:
            inputs = ["align_one", source, source.with_suffix(".lab")]
        return [self.program, *inputs, self.dictionary, self.model, out, "--quiet", *options]

    @contextlib.contextmanager
    def loaded(self) -> Iterator[Callable[[Path], list]]:
        """A function from a WAV file to the times of its words, in a process that stays up."""
        script = Path(__file__).with_name("alignment_kalpy.py")
        command = [self.program.with_name("python"), script, self.dictionary, self.model]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen(command, env=self.environment, text=True, **pipes) as server:

            def align(audio: Path) -> list:
                print(audio, file=server.stdin, flush=True)
                return json.loads(server.stdout.readline())

            yield align

    def _write_dictionary(self, lexicon: Lexicon, texts: list[str]) -> None:
        words = pronounced(lexicon, texts)
        lines = [f"{word}\t{' '.join(way)}\n" for word, ways in words.items() for way in ways]
        self.dictionary.write_text("".join(lines), "utf-8")

    def _train(self, source: Path, lexicon: Lexicon, texts: list[str]) -> None:
        say("training a small model for MFA, once; set JAXNN_MFA_MODEL to use a released one")
        with tempfile.TemporaryDirectory() as folder:
            speech, recipe, texts = Path(folder, "speech"), Path(folder, "recipe.yaml"), list(texts)
            for audio in sorted(source.rglob("*.opus"))[::_TRAINING_SHARE]:
                (chapter,) = audio.parent.glob("*.trans.txt")
                texts.append(read_table(chapter)[audio.stem])
                path = speech / audio.parent.parent.name / f"{audio.stem}.wav"
                path.parent.mkdir(parents=True, exist_ok=True)
                soundfile.write(path, *soundfile.read(audio, dtype="int16"))
                path.with_suffix(".lab").write_text(texts[-1], "utf-8")
            self._write_dictionary(lexicon, texts)
            recipe.write_text(json.dumps(_RECIPE))  # JSON is YAML.
            command = [self.program, "train", speech, self.dictionary, self.model, "--clean"]
            options = ["--config_path", recipe, "--num_jobs", str(usable_cores()), "--quiet"]
            subprocess.run(command + options, env=self.environment, check=True, stdout=2)
