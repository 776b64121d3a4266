"""An output folder that never loses anything of the user's.

`report.json` keeps the hash of every file written. A later run replaces a file only while it still
has that hash, because people correct TextGrids by hand.
"""

import hashlib
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from jaxnn.asr import Result
from jaxnn.errors import InputError
from jaxnn.io.files import StrPath, blaming, check_writable, read_text, replacing, write_text

_REPORT = "report.json"


class OutputFolder:
    def __init__(self, path: StrPath, names: Sequence[str], *, overwrite: bool = False) -> None:
        """Fails now, and not after long work, if one of `names` is there and is the user's."""
        self.path, self.overwrite = Path(path), overwrite
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{path}: the output must be a folder, and this is a file")
        check_writable(self.path / _REPORT)
        self._hashes = self._earlier_hashes()
        for name in names:
            self._check(name)

    @contextmanager
    def writing(self, name: str) -> Iterator[Path]:
        """A scratch path that becomes the file `name`. Raises InputError if that is the user's."""
        path = self.path / name
        if Path(name).is_absolute() or ".." in Path(name).parts:
            raise InputError(f"{name}: would lie outside the output folder")
        with replacing(path) as scratch:
            yield scratch
            digest = _hash(scratch)
            self._check(name, digest)
        self._hashes[name] = digest

    def put(self, name: str, content: str | bytes) -> None:
        with self.writing(name) as scratch:
            scratch.write_bytes(content.encode() if isinstance(content, str) else content)

    def report(self, results: Sequence[Result]) -> list[Result]:
        """Write the report, and return the results in its order.

        Each entry lists its own files. The first also lists all others, from earlier runs too.
        """
        results = sorted(results, key=lambda result: result.id)
        files: dict[str, dict[str, str]] = {result.id: {} for result in results}
        for name, digest in sorted(self._hashes.items()):
            if results and (self.path / name).exists():
                files.get(name.rpartition(".")[0], files[results[0].id])[name] = digest
        entries = [
            {"id": one.id, "status": one.status, "reason": one.reason, "files": files[one.id]}
            for one in results
        ]
        write_text(self.path / _REPORT, json.dumps(entries, ensure_ascii=False, indent=1) + "\n")
        return results

    def _check(self, name: str, new: str | None = None) -> None:
        path = self.path / name
        if (
            path.exists()
            and not self.overwrite
            and _hash(path) not in (self._hashes.get(name), new)
        ):
            raise _kept(path)

    def _earlier_hashes(self) -> dict[str, str]:
        path = self.path / _REPORT
        try:
            entries = json.loads(read_text(path)) if path.exists() else []
            if isinstance(entries, list):
                return {name: held for entry in entries for name, held in entry["files"].items()}
        except (ValueError, KeyError, TypeError, AttributeError):
            pass  # It is not one of our reports.
        if not self.overwrite:
            raise _kept(path)
        return {}


def _kept(path: Path) -> InputError:
    return InputError(
        f"{path}: not written by jaxnn, or changed since, so it was kept; "
        "choose another folder, or replace it with --overwrite"
    )


def _hash(path: Path) -> str:
    with blaming(path), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
