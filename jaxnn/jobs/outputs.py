"""An output folder that never loses anything of the user's.

`report.json` keeps the hash of every file written. A later run replaces a file only while it still
has that hash, because people correct TextGrids by hand. Until the report is written, each hash goes
to a journal just before its file appears, so that a run that dies still knows its own files.
"""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path, PurePath
from typing import Any

from jaxnn.asr.results import Result
from jaxnn.errors import InputError
from jaxnn.io.files import StrPath, blaming, check_writable, read_text, replacing

_REPORT = "report.json"
_JOURNAL = ".jaxnn-journal"


class OutputFolder:
    def __init__(
        self,
        path: StrPath,
        names: Sequence[str],
        *,
        overwrite: bool = False,
        inputs: Iterable[StrPath] = (),
    ) -> None:
        """Fails now, and not after long work, if one of `names` is there and is the user's.

        Not even `overwrite` replaces one of the `inputs`.
        """
        self.path, self.overwrite = Path(path), overwrite
        with blaming(path):
            if self.path.exists() and not self.path.is_dir():
                raise InputError(f"{path}: the output must be a folder, and this is a file")
            check_writable(self.path / _REPORT)
            self._inputs = {_identity(Path(one)) for one in set(inputs)} - {None}
            self._hashes: dict[str, set[str]] = defaultdict(set)
            for name, digest in (*self._reported(), *self._journalled()):
                self._hashes[name].add(digest)
        self._owners: dict[str, str] = {}
        for name in names:
            self._check(name)

    def is_input(self, name: str) -> bool:
        return _identity(self.path / name) in self._inputs

    def is_free(self, name: str) -> bool:
        """Whether writing `name` would cost the user nothing."""
        with suppress(InputError):
            self._check(name)
            return True
        return False

    @contextmanager
    def writing(self, name: str, owner: str = "") -> Iterator[Path]:
        """A scratch path that becomes the file `name`. Raises InputError if that is the user's.

        The report lists the file under the id `owner`.
        """
        below = PurePath(name)
        if below.anchor or ".." in below.parts or below.as_posix() != name:
            raise InputError(f"{name}: not a plain path inside the output folder")
        with replacing(self.path / name) as scratch:
            yield scratch
            digest = _hash(scratch)
            self._check(name, digest)
            with (self.path / _JOURNAL).open("a") as journal:
                journal.write("\n" + json.dumps([name, digest]))
        self._hashes[name], self._owners[name] = {digest}, owner

    def put(self, name: str, content: str | bytes, owner: str = "") -> None:
        with self.writing(name, owner) as scratch:
            scratch.write_bytes(content.encode() if isinstance(content, str) else content)

    def report(
        self, results: Iterable[Result], details: Mapping[str, Mapping[str, Any]] = {}
    ) -> list[Result]:
        """Write the report, with any `details` of each id, and return the results in its order.

        Each entry lists its own files. The first also lists all others, from earlier runs too.
        """
        results = sorted(results, key=lambda result: result.id)
        if not results:
            return results
        files: dict[str, dict[str, str]] = {result.id: {} for result in results}
        for name, digests in sorted(self._hashes.items()):
            if _identity(self.path / name):
                # After a death, the file is either the one in the journal or its predecessor.
                now = {_hash(self.path / name)} & digests if len(digests) > 1 else digests
                own = files.get(self._owners.get(name, ""), files[results[0].id])
                own.update((name, digest) for digest in now)
        entries = [
            {"id": one.id, "status": one.status, "reason": one.reason}
            | dict(details.get(one.id, {}))
            | {"files": files[one.id]}
            for one in results
        ]
        with replacing(self.path / _REPORT) as scratch:
            scratch.write_bytes(f"{json.dumps(entries, ensure_ascii=False, indent=1)}\n".encode())
        (self.path / _JOURNAL).unlink(missing_ok=True)
        return results

    def _check(self, name: str, new: str | None = None) -> None:
        path = self.path / name
        if self.is_input(name):
            raise InputError(f"{path}: is an input, so it was kept; choose another folder")
        if _identity(path) and not self.overwrite:
            held = _hash(path)
            if held != new and held not in self._hashes.get(name, ()):
                raise _kept(path)

    def _reported(self) -> list[tuple[str, str]]:
        path = self.path / _REPORT
        with suppress(ValueError, KeyError, TypeError, AttributeError, RecursionError):
            entries = json.loads(read_text(path)) if path.exists() else []
            if isinstance(entries, list):
                return [(name, str(held)) for one in entries for name, held in one["files"].items()]
        if not self.overwrite:  # It is not one of our reports.
            raise _kept(path)
        return []

    def _journalled(self) -> Iterator[tuple[str, str]]:
        path = self.path / _JOURNAL
        for line in path.read_bytes().splitlines() if path.exists() else []:
            with suppress(ValueError, TypeError):  # A full disk cuts a line short.
                name, digest = json.loads(line)
                yield str(name), str(digest)


def _kept(path: Path) -> InputError:
    return InputError(
        f"{path}: not written by jaxnn, or changed since, so it was kept; "
        "choose another folder, or replace it with --overwrite"
    )


def _identity(path: Path) -> tuple[int, int] | None:
    """What is the same for every path to one file, and None where there is no file."""
    try:
        status = path.stat()
    except (OSError, ValueError):
        return None
    return status.st_dev, status.st_ino


def _hash(path: Path) -> str:
    with blaming(path), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
