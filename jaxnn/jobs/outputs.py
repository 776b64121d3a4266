"""An output folder that never loses anything of the user's, and that one run at a time writes.

`report.json` keeps the hash of every file written. A later run replaces a file only while it still
has that hash, because people correct TextGrids by hand. Until the report is written, each hash goes
to a journal just before its file appears, so that a run that dies still knows its own files.
"""

import hashlib
import json
import warnings
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path, PurePath
from typing import Any, NamedTuple, Self

from jaxnn.asr.results import Result
from jaxnn.errors import InputError, some_of
from jaxnn.io.files import StrPath, blaming, check_writable, locked, read_text, replacing

_REPORT = "report.json"
_JOURNAL = ".jaxnn-journal"
_LOCK = ".jaxnn-lock"
_STALE = ".stale"


class _Origin(NamedTuple):
    command: str
    id: str  # Of the utterance, and empty for a file that all utterances share.
    results: str = ""  # The checksum of all the results of its run, if that came to its end.


class OutputFolder(ExitStack):
    """Write in a `with` block, which refuses a second run into the same folder."""

    def __init__(
        self,
        path: StrPath,
        command: str,
        names: Sequence[str],
        *,
        overwrite: bool = False,
        inputs: Iterable[StrPath] = (),
    ) -> None:
        """Fails now, and not after long work, if one of `names` is there and is the user's.

        Not even `overwrite` replaces one of the `inputs`. A run supersedes the files of earlier
        runs of the same `command`.
        """
        super().__init__()
        self.path, self.command, self.overwrite = Path(path), command, overwrite
        with blaming(path):
            if self.path.exists() and not self.path.is_dir():
                raise InputError(f"{path}: the output must be a folder, and this is a file")
            check_writable(self.path / _REPORT)
            self._inputs = {_identity(Path(one)) for one in set(inputs)} - {None}
        self._written: set[str] = set()
        self._checksum = 0
        self._load_records()
        for name in names:
            self._check(name)

    def __enter__(self) -> Self:
        refusal = f"{self.path}: another run is writing there; wait, or choose another folder"
        with ExitStack() as stack:
            stack.enter_context(locked(self.path / _LOCK, refusal))
            self._load_records()  # Another run may have ended since they were read.
            self.push(stack.pop_all())
        return self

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
        if not _is_inside(name):
            raise InputError(f"{name}: not a plain path inside the output folder")
        origin = _Origin(self.command, owner)
        with replacing(self.path / name) as scratch:
            yield scratch
            digest = _hash(scratch)
            self._check(name, digest)
            self._journal(name, digest, origin)
        self._hashes[name], self._origins[name] = {digest}, origin
        self._written.add(name)

    def put(self, name: str, content: str | bytes, owner: str = "") -> None:
        with self.writing(name, owner) as scratch:
            scratch.write_bytes(content.encode() if isinstance(content, str) else content)

    def count(self, result: Result, matrix: Any = None) -> None:
        """Add a result to the run's checksum. Files of a run with equal results are not stale."""
        content = result.id, result.status, result.duration, result.words, result.phones
        own = ascii([content, matrix is not None and zlib.crc32(matrix.tobytes())])
        self._checksum ^= int.from_bytes(hashlib.sha256(own.encode()).digest()[:8])

    def report(
        self, results: Iterable[Result], details: Mapping[str, Mapping[str, Any]] = {}
    ) -> list[Result]:
        """Write the report, with any `details` of each id, and return the results in its order.

        Each entry lists its own files. The first also lists the shared ones, and those of earlier
        runs.
        """
        results = sorted(results, key=lambda result: result.id)
        if not results:
            return results
        entries: dict[str, dict[str, Any]] = {
            one.id: {"id": one.id, "status": one.status, "reason": one.reason}
            | dict(details.get(one.id, {}))
            | {"files": {}}
            for one in results
        }
        checksum = f"{self._checksum:016x}"
        with blaming(self.path):
            self._mark_stale(set(entries), checksum)
        first = entries[results[0].id]
        first |= {"command": self.command, "results": checksum, "shared": [], "earlier": {}}
        for name, digests in sorted(self._hashes.items()):
            if not _identity(self.path / name):
                continue
            origin = self._origins[name]
            # After a killed run, the file is either the one in the journal or its predecessor.
            for digest in {_hash(self.path / name)} & digests if len(digests) > 1 else digests:
                if name not in self._written:
                    first["earlier"][name] = {"sha256": digest, **origin._asdict()}
                    continue
                entries.get(origin.id, first)["files"][name] = digest
                if origin.id not in entries:
                    first["shared"].append(name)
        content = json.dumps(list(entries.values()), ensure_ascii=False, indent=1)
        with replacing(self.path / _REPORT) as scratch:
            scratch.write_bytes(f"{content}\n".encode())
        (self.path / _JOURNAL).unlink(missing_ok=True)
        return results

    def _mark_stale(self, ids: set[str], checksum: str) -> None:
        """Rename what this command wrote before for `ids`, or for all, and has not written now.

        The same results in another format stay. So do all files of an utterance of which the user
        has edited one.
        """
        superseded = [
            name
            for name, (command, id, results) in sorted(self._origins.items())
            if command == self.command and (not id or id in ids) and results != checksum
            if name not in self._written
            and not name.endswith(_STALE)
            and _identity(self.path / name)
        ]
        digests = {name: self._unedited_hash(name) for name in superseded}
        edited = {self._origins[name].id for name in superseded if not digests[name]} - {""}
        moved = []
        for name, digest in digests.items():
            origin, stale = self._origins[name], name + _STALE
            is_free = not _identity(self.path / stale) or self._unedited_hash(stale)
            if digest and is_free and origin.id not in edited:
                self._journal(stale, digest, origin)
                (self.path / name).replace(self.path / stale)
                self._hashes[stale], self._origins[stale] = {digest}, origin
                moved.append(name)
        for name in self._written:
            if self._unedited_hash(name + _STALE):
                (self.path / (name + _STALE)).unlink()
        if moved:
            message = f"added {_STALE} to the names of an earlier run's files: {some_of(moved)}"
            warnings.warn(message, stacklevel=3)

    def _unedited_hash(self, name: str) -> str | None:
        """The hash of a file that is as jaxnn wrote it, and is no input."""
        if name not in self._hashes or not (self.path / name).is_file() or self.is_input(name):
            return None
        digest = _hash(self.path / name)
        return digest if digest in self._hashes[name] else None

    def _check(self, name: str, new: str | None = None) -> None:
        path = self.path / name
        if self.is_input(name):
            raise InputError(f"{path}: is an input, so it was kept; choose another folder")
        if _identity(path) and not self.overwrite:
            held = _hash(path)
            if held != new and held not in self._hashes.get(name, ()):
                raise _kept(path)

    def _journal(self, name: str, digest: str, origin: _Origin) -> None:
        with (self.path / _JOURNAL).open("a") as journal:
            journal.write("\n" + json.dumps([name, digest, *origin]))

    def _load_records(self) -> None:
        self._hashes: dict[str, set[str]] = defaultdict(set)
        self._origins: dict[str, _Origin] = {}
        with blaming(self.path):
            records = [*self._reported(), *self._journalled()]
        for name, digest, *origin in (map(str, record) for record in records):
            if _is_inside(name):
                self._hashes[name].add(digest)
                self._origins[name] = _Origin(*origin)

    def _reported(self) -> list[tuple[Any, ...]]:
        path = self.path / _REPORT
        with suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
            entries = json.loads(read_text(path)) if path.exists() else []
            if isinstance(entries, list):
                return list(_records(entries))
        if not self.overwrite:  # It is not one of our reports.
            raise _kept(path)
        return []

    def _journalled(self) -> Iterator[tuple[Any, ...]]:
        path = self.path / _JOURNAL
        for line in path.read_bytes().splitlines() if path.exists() else []:
            with suppress(ValueError, TypeError):  # A full disk cuts a line short.
                name, digest, *origin = json.loads(line)
                yield name, digest, *[*origin, "", "", ""][:3]


def _records(report: list[Any]) -> Iterator[tuple[Any, ...]]:
    """The name, hash and origin of each file that a report lists."""
    run = report[0] if report else {}
    command, shared = run.get("command", ""), set(run.get("shared", ()))
    for entry in report:
        for name, digest in entry["files"].items():
            yield name, digest, command, "" if name in shared else entry["id"], run.get("results")
    for name, file in run.get("earlier", {}).items():
        yield name, file["sha256"], *(file[field] for field in _Origin._fields)


def _is_inside(name: str) -> bool:
    below = PurePath(name)
    return not below.anchor and ".." not in below.parts and below.as_posix() == name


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
