"""Debian's Asterisk prompts: about 25 minutes of one voice a language, at 8 kHz.

apt-get install asterisk-core-sounds-{en,it}{,-wav}
"""

import gzip
from pathlib import Path


def prompts(language):
    """The name, WAV file and text of each prompt, if installed. Brackets in a text are tones."""
    sounds = next(Path("/usr/share/asterisk/sounds").glob(f"{language}_*_*_*"), None)
    texts = Path(f"/usr/share/doc/asterisk-core-sounds-{language}/core-sounds-{language}.txt.gz")
    if not (sounds and texts.exists()):
        return
    for line in gzip.decompress(texts.read_bytes()).decode().splitlines():
        name, _, text = line.partition(": ")
        if (sounds / f"{name}.wav").exists():
            yield name, sounds / f"{name}.wav", text
