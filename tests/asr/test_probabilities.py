from dataclasses import replace

import numpy as np
import pytest

from jaxnn import asr, io
from jaxnn.asr.graphs.phone_graphs import SILENT, transcript_graph, word_sounds
from jaxnn.asr.graphs.words import Word, look_up
from jaxnn.asr.training.probabilities import with_probabilities
from jaxnn.errors import InputError
from jaxnn.language.lexicon import Lexicon
from jaxnn.language.lexicon.probabilities import Probabilities

LEXICON = Lexicon.from_entries([("the", "D A"), ("the", "D I"), ("end", "E N"), ("so", "S O")])


def read(tmp_path, text):
    (tmp_path / "lexicon").write_text(text)
    return io.read_lexicon(tmp_path / "lexicon")


def words_of(text, lexicon):
    return look_up([(text, 100.0)], lexicon, 0.03)[0]


def pause_odds(text, lexicon):
    arcs = transcript_graph(words_of(text, lexicon)).arcs
    return np.exp([weight for _, _, sound, weight in arcs if sound == SILENT])[1:-1]


@pytest.mark.parametrize(
    "text, ratio",
    [
        ("the 0.8 D A\nthe 0.2 D I\n", 0.25),
        ("THE\t1\tD A\nTHE(2)\t0,25\tD I\n", 0.25),
        ("the\t0.8\t0.1\t1.2\t0.9\tD A\nthe\t0.2\t0.3\t1\t1\tD I\nso\tS O\n", 0.25),
        ("word,phones,probability\nthe,D A,0.8\nthe,D I,0.2\n", 0.25),
        ("1\tthe\t0.8\tD A\n2\tthe\t0.2\tD I\n", 0.25),
        ("the 0.8 2 A\nthe 0.2 9 1\n", 0.25),
        ("the 1.0 D A\nthe 0.0 D I\n", 0.001),
        ("the\t1,523\tD A\nthe\t1\tD I\n", 1),
        ("the D A\nthe D I\n", 1),
    ],
)
@pytest.mark.filterwarnings("ignore:.*passed over a title")
def test_a_lexicon_gives_probabilities_and_counts_are_none(tmp_path, text, ratio):
    (word,) = words_of("The,", read(tmp_path, text))
    np.testing.assert_allclose(np.exp([weight for _, weight in word.weighted()]), [1, ratio])


def test_the_odds_of_a_pause_are_those_of_kaldis_four_columns(tmp_path):
    lexicon = read(tmp_path, "the 1.0 0.1 1.0 1.0 D A\nend 1.0 0.99 1.5 0.5 E N\n")
    odds = pause_odds("the end the, end", lexicon)
    np.testing.assert_allclose(odds[0], 0.1 * 1.5 / (0.9 * 0.5))
    assert odds[0] < odds[1] == odds[2] < 1


def test_the_probabilities_of_a_known_source_are_learnt_and_given_ones_stay(tmp_path):
    random, chances, alignments = np.random.default_rng(0), {"the": 0.05, "end": 0.3, "so": 0.2}, []
    for _ in range(1500):
        words, sounds = words_of(" ".join(random.choice(list(chances), 6)), LEXICON), []
        for at, word in enumerate(words):
            sounds += word_sounds(at, word.pronunciations[-(random.random() < 0.2)])
            sounds += [SILENT] * int(at == 5 or random.random() < chances[word.label])
        alignments.append((words, sounds))
    learnt = with_probabilities(LEXICON, alignments)
    np.testing.assert_allclose(np.exp(words_of("the", learnt)[0].weights), [1, 0.25], atol=0.03)
    odds = pause_odds("the end so the-end so", learnt)
    np.testing.assert_allclose(odds / (1 + odds), [0.05, 0.3, 0.2, 0.183], atol=0.025)

    given = LEXICON.updated(read(tmp_path, "the 0.5 D A\nthe 1.0 D I\n"))
    (word,) = words_of("the", with_probabilities(given, alignments))
    assert np.exp(word.weights).tolist() == [0.5, 1] and word.pauses.after < -2


def test_training_learns_them_and_the_model_file_keeps_them(model, model_file):
    assert model.lexicon.probabilities.pauses_of("saw").after > 1  # Every tone word has a pause.
    assert io.load_model(model_file).lexicon.probabilities == model.lexicon.probabilities


@pytest.mark.parametrize("name", ["keys", "pronunciations", "pauses"])
def test_damaged_arrays_are_refused(name):
    arrays = Probabilities.of([("so", ["S"], [1, 0.5, 1, 1])]).to_arrays()
    with pytest.raises(InputError, match="damaged"):
        Probabilities.from_arrays(arrays | {name: arrays[name][1:]})


@pytest.mark.parametrize("likely", ["AH0", "IH0"])
def test_they_decide_where_the_sound_is_unclear(studio, likely):
    entries = [("number", ["N", "AH1", "M", "B", "ER0"], [1])]
    entries += [("a", [one], [float(one == likely)]) for one in ("AH0", "IH0")]
    lexicon = Lexicon.from_entries(entry[:2] for entry in entries)
    lexicon = replace(lexicon, probabilities=Probabilities.of(entries))
    aligner = asr.Aligner(studio.aligner.model, lexicon)
    (result,) = aligner.align([studio.prompts["vm-toenternumber"]])
    assert result.phones[-6].label == likely


def test_a_word_with_no_weights_has_even_ones():
    assert list(Word("a", [("A",), ("E",)]).weighted()) == [(("A",), 0), (("E",), 0)]
