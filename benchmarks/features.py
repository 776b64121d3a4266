"""Filterbank and MFCC against kaldi-native-fbank, on speech in memory and on one core."""

from collections.abc import Iterator
from functools import partial
from types import ModuleType

import numpy as np
import soundfile

from benchmarks.harness import Row, corpus, one_core, peer, race, row
from jaxnn import features


def kaldi_frames(knf: ModuleType, recordings: list[np.ndarray], cepstra: int | None) -> list:
    options = knf.MfccOptions() if cepstra else knf.FbankOptions()
    options.frame_opts.dither = 0
    options.frame_opts.snip_edges = False
    options.mel_opts.num_bins = 40
    options.use_energy = False
    results = []
    for samples in recordings:
        extractor = (knf.OnlineMfcc if cepstra else knf.OnlineFbank)(options)
        extractor.accept_waveform(16000, samples)
        extractor.input_finished()
        results.append([extractor.get_frame(i) for i in range(extractor.num_frames_ready)])
    return results


def run() -> Iterator[Row]:
    with one_core():
        yield from compare()


def compare() -> Iterator[Row]:
    knf, folder = peer("kaldi_native_fbank"), corpus("an4/test")
    if not (knf and folder):
        return
    clips = [soundfile.read(path, dtype="float32")[0] for path in sorted(folder.rglob("*.flac"))]
    for case, recordings, cepstra in [
        ("filterbank, 130 clips", clips, None),
        ("MFCC, 130 clips", clips, 13),
        ("filterbank, one 6 min file", [np.concatenate(clips)], None),
        ("filterbank, one 4 s clip", [np.concatenate(clips)[:64000]], None),
    ]:
        # The peer takes 16-bit values, fastest as a list. Making those is not timed.
        lists = [(samples * 32768).tolist() for samples in recordings]
        ours, theirs = race(
            {
                "ours": partial(features.extract, recordings, num_cepstra=cepstra),
                "theirs": partial(kaldi_frames, knf, lists, cepstra),
            },
            rounds=7 if len(recordings[0]) > 64000 or len(recordings) > 1 else 51,
        ).values()
        difference = np.abs(np.concatenate(ours.result) - np.concatenate(theirs.result))
        assert difference.max() < 0.05 and difference.mean() < 1e-3, difference.max()
        speech = sum(map(len, recordings)) / 16000
        yield row(case, "kaldi-native-fbank", ours, theirs, times_real_time=speech / ours.seconds)
