"""An output folder that never loses anything of the user's.

`report.json` keeps the hash of every file written. A later run replaces a file only while it still
has that hash, because people correct TextGrids by hand.
"""

import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from jaxnn.asr import Result
from jaxnn.errors import InputError
from jaxnn.io.files import StrPath, blaming, read_text, replacing, write_text

REPORT = "report.json"


class OutputFolder:
    def __init__(self, path: StrPath, *, overwrite: bool = False) -> None:
        self.path, self.overwrite = Path(path), overwrite
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{path}: the output must be a folder, and this is a file")
        self._hashes = self._earlier_hashes()

    def write(
        self,
        results: Sequence[Result],
        own: Mapping[str, Callable[[Result], bytes]],
        shared: Mapping[str, Callable[[Sequence[Result]], bytes]],
    ) -> list[Result]:
        """Write a file with each suffix of `own` for each result, the `shared` files and the report.

        Returns the results, where one whose own file could not be written has failed.
        """
        results = sorted(results, key=lambda result: result.id)
        usable = [result for result in results if result.status != "failed"]
        contents = {name: make(usable) for name, make in shared.items() if usable}
        for name, content in contents.items():
            self._check(name, content)
        try:
            for name, content in contents.items():
                self._put(name, content)
            for index, result in enumerate(results):
                try:
                    for suffix, make in own.items() if result.status != "failed" else ():
                        self._put(result.id + suffix, make(result))
                except InputError as error:
                    results[index] = Result.failure(result.id, error)
        finally:
            self._report(results)
        return results

    def _put(self, name: str, content: bytes) -> None:
        self._check(name, content)
        with replacing(self.path / name) as scratch:
            scratch.write_bytes(content)
        self._hashes[name] = _hash(content)

    def _check(self, name: str, content: bytes) -> None:
        path = self.path / name
        if Path(name).is_absolute() or ".." in Path(name).parts:
            raise InputError(f"{name}: would lie outside the output folder")
        with blaming(path):
            if self.overwrite or not path.exists():
                return
            held = _hash(path.read_bytes())
        if held not in (self._hashes.get(name), _hash(content)):
            raise _kept(path)

    def _report(self, results: Sequence[Result]) -> None:
        """Each entry lists its own files. The first also lists all others, from earlier runs too."""
        files: dict[str, dict[str, str]] = {result.id: {} for result in results}
        for name, digest in sorted(self._hashes.items()):
            if (self.path / name).exists():
                files.get(name.rpartition(".")[0], files[results[0].id])[name] = digest
        entries = [
            {"id": one.id, "status": one.status, "reason": one.reason, "files": files[one.id]}
            for one in results
        ]
        write_text(self.path / REPORT, json.dumps(entries, ensure_ascii=False, indent=1) + "\n")

    def _earlier_hashes(self) -> dict[str, str]:
        path = self.path / REPORT
        if not path.exists():
            return {}
        try:
            files = [entry["files"] for entry in json.loads(read_text(path))]
            if hashes := {name: digest for own in files for name, digest in own.items()}:
                return hashes
            if files:
                return {}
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


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
