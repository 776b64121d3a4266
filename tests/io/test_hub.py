import json

import huggingface_hub
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from jaxnn import io
from jaxnn.errors import InputError
from jaxnn.io.hub import is_hub_id, open_pretrained


@pytest.fixture
def no_network(monkeypatch, tmp_path):
    """An empty cache, and the list of files that were asked of the hub."""
    asked = []

    def download(model, file, **_):
        asked.append(file)
        raise ConnectionError("no route to host\nand more")

    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    return asked


def test_shards_in_half_precision_load_as_the_whole_does(whisper_folder):
    whole, weights = io.load_whisper(whisper_folder), whisper_folder / "model.safetensors"
    tensors = {name: array.astype(np.float16) for name, array in load_file(weights).items()}
    weights.unlink()
    homes = {name: f"part-{at % 2}.safetensors" for at, name in enumerate(tensors)}
    for shard in set(homes.values()):
        save_file({n: a for n, a in tensors.items() if homes[n] == shard}, whisper_folder / shard)
    (whisper_folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": homes}))
    sharded = io.load_whisper(whisper_folder)
    assert list(sharded.languages) == ["en", "es"]
    ours, expected = (one.params["decoder"]["embedding"] for one in (sharded, whole))
    assert ours.dtype == np.float32 and np.allclose(ours, expected, atol=1e-3)


@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        ("model.safetensors", None, "no model.safetensors, and other formats can run code"),
        ("model.safetensors", lambda old: old[:-9], "damaged .* fetch it again"),
        ("tokenizer.json", None, "has no tokenizer.json"),
        ("tokenizer.json", lambda old: b"{}", "tokenizer.json is damaged"),
        ("config.json", lambda old: b"[", "config.json is not JSON"),
        ("config.json", lambda old: old.replace(b"whisper", b"bert"), "of the type 'bert'"),
        ("config.json", lambda old: old.replace(b"d_model", b"x"), "lack 'd_model'"),
        ("config.json", lambda old: old.replace(b"24", b"32"), r"fc1.weight .* implies \[32, 16\]"),
    ],
)
def test_a_fault_is_one_line_that_names_the_model(whisper_folder, file, change, message):
    path = whisper_folder / file
    path.write_bytes(change(path.read_bytes())) if change else path.unlink()
    with pytest.raises(InputError, match=message) as raised:
        io.load_whisper(whisper_folder)
    assert str(raised.value).count(str(whisper_folder)) == 1 and "\n" not in str(raised.value)


def test_a_cached_model_needs_no_network_and_any_other_says_so(
    whisper_folder, no_network, tmp_path
):
    with pytest.raises(InputError, match=r"could not download .*\(no route to host\); connect"):
        io.load_whisper("some/one")
    home, commit = tmp_path / "cache/models--some--one", "a" * 40
    for part in "refs", "snapshots":
        (home / part).mkdir(parents=True)
    (home / "refs/main").write_text(commit)
    whisper_folder.rename(home / "snapshots" / commit)
    assert io.load_whisper("some/one").config.width == 16
    assert no_network == ["config.json"]


def test_a_mistyped_path_is_not_sent_to_the_hub(no_network, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "models").mkdir()
    assert not any(map(is_hub_id, ["models/typo", "typo/my.model", "../x", "a/b/c", "typo"]))
    with pytest.raises(InputError, match="not a folder, nor a hub id"):
        open_pretrained("models/typo", ["whisper"])
    assert not no_network
