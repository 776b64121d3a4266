"""The steps of `mfa align_one`, with the model loaded once. MFA's own Python runs this.

python alignment_kalpy.py DICTIONARY MODEL

For each WAV file named on standard input, it prints the start and end of each word, as JSON.
"""

import json
import sys
from pathlib import Path

from kalpy.aligner import KalpyAligner
from kalpy.feat.cmvn import CmvnComputer
from kalpy.fstext.lexicon import LexiconCompiler
from kalpy.utterance import Segment, Utterance
from montreal_forced_aligner.models import AcousticModel

model = AcousticModel(Path(sys.argv[2]))
settings = model.parameters
lexicon = LexiconCompiler(
    silence_phone=settings["optional_silence_phone"],
    phones=settings["non_silence_phones"],
    **{
        name: settings[name]
        for name in (
            "silence_probability",
            "initial_silence_probability",
            "final_silence_correction",
            "final_non_silence_correction",
            "oov_phone",
            "position_dependent_phones",
        )
    },
)
lexicon.load_pronunciations(Path(sys.argv[1]))
lexicon.create_fsts()
aligner, features = KalpyAligner(model, lexicon), model.mfcc_computer

for line in sys.stdin:
    audio = Path(line.strip())
    utterance = Utterance(Segment(audio), audio.with_suffix(".lab").read_text("utf-8").lower())
    utterance.generate_mfccs(features)
    utterance.apply_cmvn(CmvnComputer().compute_cmvn_from_features([utterance.mfccs]))
    words = aligner.align_utterance(utterance).word_intervals
    times = [(word.begin, word.end) for word in words if word.label != "<eps>"]
    print(json.dumps(times), flush=True)
