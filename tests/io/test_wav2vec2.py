import json
import os

import numpy as np
import pytest
import safetensors.numpy
from numpy.testing import assert_allclose

from jaxnn import asr, io
from jaxnn.errors import InputError
from jaxnn.jobs import DEMO_CORPUS

VOCABULARY = {"a": 0, "b": 1, "|": 2, "[UNK]": 3, "[PAD]": 4}
RNG = np.random.default_rng(0)


def bursts(seconds):
    times = np.arange(int(16000 * seconds)) / 16000
    return (RNG.standard_normal(len(times)) * (1e-3 + 0.1 * (times % 0.5 < 0.3))).astype(np.float32)


@pytest.fixture
def saved(tmp_path):
    """A small model in the layout of MMS, as transformers saves it."""
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    config = transformers.Wav2Vec2Config(
        conv_dim=[8, 8],
        conv_kernel=[40, 16],
        conv_stride=[20, 16],
        hidden_size=16,
        intermediate_size=16,
        num_attention_heads=2,
        num_hidden_layers=1,
        num_conv_pos_embeddings=4,
        num_conv_pos_embedding_groups=2,
        vocab_size=7,
        pad_token_id=4,
        do_stable_layer_norm=True,
        feat_extract_norm="layer",
        adapter_attn_dim=4,
        initializer_range=0.3,
    )
    torch.manual_seed(0)
    model = transformers.Wav2Vec2ForCTC(config).eval().requires_grad_(False)
    model.save_pretrained(tmp_path)
    (tmp_path / "vocab.json").write_text(json.dumps(VOCABULARY))
    transformers.Wav2Vec2FeatureExtractor(do_normalize=False).save_pretrained(tmp_path)
    return tmp_path, lambda samples: model(torch.tensor(samples)[None]).logits[0].softmax(1)


def test_a_saved_model_scores_as_in_transformers_alone_and_among_others(saved):
    folder, reference = saved
    model = io.load_wav2vec2(folder)
    speech = [asr.Utterance(bursts(seconds), 16000, "ab ba") for seconds in (1.0, 27.0, 0.7)]
    clips = list(model.clips(speech))
    short, long, _ = model.acoustic.emissions(clips)
    assert short.topology == asr.Ctc((*VOCABULARY, "<5>", "<6>"), blank=4, delimiter=2)
    assert_allclose(short.posteriors(), reference(speech[0].samples), atol=0.05)
    assert (long.frame_shift, long.duration, len(long.scores)) == (0.02, 27.0, 1349)
    assert np.array_equal(next(model.acoustic.emissions(clips[:1])).scores, short.scores)


def test_a_language_has_its_own_tokens_and_adapter(saved):
    folder, _ = saved
    french = {"[PAD]": 0, "é": 1, "|": 2}
    (folder / "vocab.json").write_text(json.dumps({"eng": VOCABULARY, "fra": french}))
    head = {"lm_head.weight": np.ones((3, 16), np.float32), "lm_head.bias": np.ones(3, np.float32)}
    safetensors.numpy.save_file(head, folder / "adapter.fra.safetensors")
    (folder / "tokenizer_config.json").write_text('{"pad_token": {"content": "[PAD]"}}')
    acoustic = io.load_wav2vec2(folder, "fra").acoustic
    assert acoustic.topology == asr.Ctc.of(french) and acoustic.params["head"]["weights"].min() == 1
    with pytest.raises(InputError, match=r"name one of its languages: .*eng.*fra"):
        io.load_wav2vec2(folder, "fr")


def test_a_model_with_no_tokens_is_only_a_network(saved):
    folder, _ = saved
    (folder / "vocab.json").unlink()
    assert io.load_wav2vec2_network(folder)[0].layers == 1
    with pytest.raises(InputError, match="fine-tuned with a CTC head"):
        io.load_wav2vec2(folder)


@pytest.mark.skipif(not os.environ.get("JAXNN_DOWNLOADS"), reason="set JAXNN_DOWNLOADS to download")
def test_the_real_base_model_hears_and_times_words_as_the_english_model_does():
    samples, rate = io.read_audio(DEMO_CORPUS / "test/allison/conf-hasjoin.opus")
    speech = [asr.Utterance(samples, rate, "is now in the conference")]
    (heard,) = asr.Recognizer(io.load_wav2vec2("facebook/wav2vec2-base-960h")).recognize(speech)
    (aligned,) = asr.Aligner(io.load_model()).align(speech)
    assert heard.text.startswith("IS NOW IN THE CO")
    times = [[(word.start, word.end) for word in one.words] for one in (heard, aligned)]
    assert np.abs(np.subtract(*times)).mean() < 0.05
