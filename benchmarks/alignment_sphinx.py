"""PocketSphinx as an aligner of words and phones, with its own English model and a process a core.

python benchmarks/alignment_sphinx.py DICTIONARY CORPUS_OR_WAV OUT
"""

import json
import multiprocessing
import sys
import wave
from functools import cache, partial
from pathlib import Path

import pocketsphinx


@cache
def _decoder(dictionary: str) -> pocketsphinx.Decoder:
    """The lattice pass gives durations that the second pass cannot meet, so its makers drop it."""
    return pocketsphinx.Decoder(dict=dictionary, lm=None, bestpath=False, loglevel="FATAL")


def align(dictionary: str, audio: Path) -> dict[str, list[tuple[float, float, str]]]:
    """The `words` and the `phones` of a 16 kHz WAV file, whose transcript lies beside it."""
    decoder = _decoder(dictionary)
    with wave.open(str(audio)) as file:
        samples = file.readframes(file.getnframes())
    text = audio.with_suffix(".lab").read_text("utf-8").lower()
    for prepare in partial(decoder.set_align_text, text), decoder.set_alignment:
        try:
            prepare()
            decoder.start_utt()
            decoder.process_raw(samples, full_utt=True)
            decoder.end_utt()
        except RuntimeError:
            _decoder.cache_clear()  # It would fail the next file too.
            raise
    alignment = decoder.get_alignment()
    return {
        name: [
            (one.start / 100, (one.start + one.duration) / 100, one.name)
            for one in tier
            if one.name[0] not in "<[+" and one.name != "SIL"
        ]
        for name, tier in (("words", alignment.words()), ("phones", alignment.phones()))
    }


def _write(dictionary: str, out: str, audio: Path) -> None:
    try:
        Path(out, f"{audio.stem}.json").write_text(json.dumps(align(dictionary, audio)))
    except RuntimeError as error:
        print(f"{audio}: {error}", file=sys.stderr)


if __name__ == "__main__":
    write, corpus = partial(_write, sys.argv[1], sys.argv[3]), Path(sys.argv[2])
    if corpus.is_file():
        write(corpus)
    else:
        with multiprocessing.Pool() as pool:
            pool.map(write, sorted(corpus.rglob("*.wav")), chunksize=1)
