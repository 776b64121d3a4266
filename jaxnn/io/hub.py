"""The files of a pretrained model, in a folder or on the Hugging Face hub.

Only JSON and safetensors are read, so nothing of a model's is ever run. The hub's files are kept in
its own cache, and one that is there is used without the network.
"""

import json
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401  It lets NumPy hold bfloat16 weights.
import numpy as np
import safetensors

from jaxnn.errors import InputError
from jaxnn.io.files import StrPath, blaming, read_text

_PINNED = {
    "openai/whisper-tiny": "169d4a4341b33bc18d8881c4b69c2e104e1cc0af",
    "openai/whisper-base": "e37978b90ca9030d5170a5c07aadb050351a65bb",
    "openai/whisper-small": "973afd24965f72e36ca33b3055d56a652f456b4d",
}
_HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*(@[\w./-]+)?", re.ASCII)
_WEIGHTS, _INDEX = "model.safetensors", "model.safetensors.index.json"

Progress = Callable[[str, int, int], None]  # Gets a stage's name, the bytes done and all of them.


def is_hub_id(name: StrPath) -> bool:
    """Whether a name is `owner/model` or `owner/model@revision`, and no path on this machine.

    One that ends in `.model`, or has no revision and begins with an existing folder, is a path, so
    that a mistyped path is not sent to the hub.

    >>> is_hub_id("openai/whisper-base"), is_hub_id("./whisper-base")
    (True, False)
    """
    if not _HUB_ID.fullmatch(str(name)) or Path(name).suffix == ".model":
        return False
    return not Path(name if "@" in str(name) else Path(name).parts[0]).is_dir()


@dataclass(frozen=True)
class ModelFiles:
    """What `open_pretrained` gives. A file of the hub's is downloaded when it is first needed."""

    name: str  # The folder, or the hub's id.
    on_hub: bool
    revision: str | None = None
    on_progress: Progress | None = None  # Without it, the hub's client shows its own bar.

    @property
    def config(self) -> dict[str, Any]:
        return self.json("config.json")

    def find(self, file: str) -> Path | None:
        """Where one of the model's files is, or None if it has no such file."""
        if self.on_hub:
            return _fetch(self.name, file, self.revision, self.on_progress)
        return Path(self.name, file) if Path(self.name, file).is_file() else None

    def path(self, file: str) -> Path:
        if found := self.find(file):
            return found
        raise InputError(f"{self.name}: has no {file}; name a model that transformers saved whole")

    def json(self, file: str) -> dict[str, Any]:
        try:
            content = json.loads(read_text(self.path(file)))
        except (json.JSONDecodeError, RecursionError) as error:
            raise InputError(f"{self.name}: {file} is not JSON ({error})") from error
        if not isinstance(content, dict):
            raise InputError(f"{self.name}: {file} is not a JSON object")
        return content

    def tensors(self, *overriding: str) -> Mapping[str, np.ndarray]:
        """The weights by name, with those of any more files. Each is read when it is looked up."""
        more = [self.path(file) for file in overriding]
        if whole := self.find(_WEIGHTS):
            return _Tensors([whole, *more])
        if not self.find(_INDEX):
            raise InputError(
                f"{self.name}: has no {_WEIGHTS}, and other formats can run code; convert it with "
                "transformers' from_pretrained and save_pretrained, and name that folder"
            )
        with self.blaming():
            shards = sorted(
                {Path(shard).name for shard in self.json(_INDEX)["weight_map"].values()}
            )
        return _Tensors([*map(self.path, shards), *more])

    @contextmanager
    def blaming(self) -> Iterator[None]:
        """Name the model in any fault that the block finds in its settings or weights."""
        try:
            yield
        except InputError as error:
            if str(error).startswith(self.name):
                raise
            raise InputError(f"{self.name}: {error}") from error
        except KeyError as error:
            raise InputError(f"{self.name}: its settings lack {error}") from error
        except (TypeError, ValueError, AttributeError, ArithmeticError) as error:
            raise InputError(f"{self.name}: its settings cannot be used ({error})") from error


def open_pretrained(
    name: StrPath, kinds: Collection[str], on_progress: Progress | None = None
) -> ModelFiles:
    """A model whose `model_type` is one of `kinds`. Only its config.json is fetched so far."""
    if is_hub_id(name):
        model, _, revision = str(name).partition("@")
        files = ModelFiles(model, True, revision or _PINNED.get(model), on_progress)
        # The cache names a folder after its commit, from which the other files must come too.
        files = replace(files, revision=files.path("config.json").parent.name)
    elif Path(name).is_dir():
        files = ModelFiles(str(name), False)
    else:
        raise InputError(f"{name}: not a folder, nor a hub id such as openai/whisper-base")
    if (kind := files.config.get("model_type")) not in list(kinds):
        raise InputError(
            f"{files.name}: a model of the type {kind!r}; name one of the type {' or '.join(kinds)}"
        )
    return files


def _fetch(
    model: str, file: str, revision: str | None, on_progress: Progress | None
) -> Path | None:
    import huggingface_hub as hub
    from huggingface_hub import errors

    try:
        cached = hub.try_to_load_from_cache(model, file, revision=revision)
        if cached is not None:  # A path, or a mark that the model has no such file.
            return Path(cached) if isinstance(cached, str) else None
        bar = _reporting(model, file, on_progress) if on_progress else None
        return Path(hub.hf_hub_download(model, file, revision=revision, tqdm_class=bar))
    except (errors.RepositoryNotFoundError, errors.RevisionNotFoundError) as error:
        raise InputError(
            f"{model}: not on the hub, or not open to you; check the name, or run `hf auth login`"
        ) from error
    except Exception as error:  # The hub's client lets those of its HTTP library through.
        replies = [
            e.response for e in (error, error.__cause__) if isinstance(e, errors.HfHubHTTPError)
        ]
        if any(reply.status_code == 404 for reply in replies):
            return None
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise InputError(
            f"{model}: could not download {file} from huggingface.co ({cause}); "
            "connect to the network, or name a folder that holds the model"
        ) from error


def _reporting(model: str, file: str, on_progress: Progress) -> Any:
    """A bar for the hub's client that shows nothing itself, and reports on the weights alone."""
    from huggingface_hub.utils import tqdm

    class Bar(tqdm):
        def __init__(self, *, total: int | None = None, initial: int = 0, **_: Any) -> None:
            super().__init__(total=total, initial=initial, disable=True)

        def update(self, n: Any = 1) -> None:
            self.n += n
            if file.endswith(".safetensors"):
                size = f" ({self.total / 1e6:,.0f} MB)" if self.total else ""
                stage = f"Downloading {model}{size} from huggingface.co, once"
                on_progress(stage, int(self.n), self.total or 0)

    return Bar


class _Tensors(Mapping[str, np.ndarray]):
    def __init__(self, paths: list[Path]) -> None:
        self._paths: dict[str, Path] = {}
        for path in paths:
            with _opened(path) as file:
                self._paths |= dict.fromkeys(file.keys(), path)

    def __getitem__(self, name: str) -> np.ndarray:
        with _opened(self._paths[name]) as file:
            return file.get_tensor(name)

    def __contains__(self, name: object) -> bool:
        return name in self._paths

    def __iter__(self) -> Iterator[str]:
        return iter(self._paths)

    def __len__(self) -> int:
        return len(self._paths)


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        with blaming(path), safetensors.safe_open(path, "numpy") as file:
            yield file
    except safetensors.SafetensorError as error:
        raise InputError(f"{path}: damaged ({error}); delete it and fetch it again") from error
