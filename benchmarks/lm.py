"""Reading and querying the LibriSpeech trigram, against KenLM's Python module, on one core."""

import lzma
from collections.abc import Iterator

import numpy as np

from benchmarks.harness import Row, cache, corpus, one_core, peer, race, row
from jaxnn.io.arpa import read_arpa
from jaxnn.io.files import read_text, replacing

SENTENCES = 50_000


def run() -> Iterator[Row]:
    with one_core():
        yield from compare()


def compare() -> Iterator[Row]:
    kenlm, folder = peer("kenlm"), corpus("librispeech")
    if not kenlm or not folder:
        return
    path = cache("librispeech.arpa")
    if not path.exists():
        with replacing(path) as scratch:
            scratch.write_bytes(lzma.decompress((folder / "lm.arpa.xz").read_bytes()))
    config = kenlm.Config()  # The default, probing hash tables, is KenLM's fastest structure.
    config.show_progress = False
    config.arpa_complain = kenlm.ARPALoadComplain.NONE

    read = race({"ours": lambda: read_arpa(path), "kenlm": lambda: kenlm.Model(str(path), config)})
    ours, theirs = read["ours"].result, read["kenlm"].result

    lines = read_text(folder / "lm-text.txt.xz").splitlines()[::7][:SENTENCES]
    query = race(
        {
            "ours": lambda: ours.score(lines),
            "kenlm": lambda: [theirs.score(line) for line in lines],
        }
    )
    np.testing.assert_allclose(query["ours"].result / np.log(10), query["kenlm"].result, rtol=1e-4)
    words = sum(len(line.split()) for line in lines)
    yield row(f"read an ARPA file of {sum(ours.sizes):,} n-grams", "kenlm", *read.values())
    yield row(f"score {len(lines):,} sentences, {words:,} words", "kenlm", *query.values())
