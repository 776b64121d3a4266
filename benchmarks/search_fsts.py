"""Transducers as arrays, and the steps of Kaldi's `mkgraph.sh` that kaldifst does not wrap."""

import struct
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from jaxnn.hmm.automaton import matches

# OpenFst's file for a ConstFst: a header that ends in three counts, the states and the arcs.
_PREAMBLE = b"\xd6\xfd\xb2\x7e\x05\0\0\0const\x08\0\0\0standard" + struct.pack("<iiQ", 2, 0, 1)
_COUNTS = struct.Struct("<3q")
_STATE = np.dtype("<f4, <u4, <u4, <u4, <u4")  # Final cost, first arc, arcs and those with epsilons.
ARC = np.dtype([("input", "<i4"), ("output", "<i4"), ("cost", "<f4"), ("target", "<i4")])


class Fst(NamedTuple):
    """Label 0 is epsilon, and a cost is a negated log weight."""

    sources: np.ndarray
    arcs: np.ndarray  # ARC
    final: np.ndarray
    start: int = 0

    @classmethod
    def of_rows(cls, rows: Any, final: Any, start: int = 0) -> "Fst":
        """From rows of a source and the fields of `ARC`."""
        sources, *fields = np.transpose(rows)
        arcs = np.asarray(np.rec.fromarrays(fields, dtype=ARC))
        return cls(sources.astype(np.int32), arcs, np.float32(final), start)

    @classmethod
    def of_kaldi(cls, fst: Any) -> "Fst":
        import kaldifst

        with tempfile.TemporaryDirectory() as folder:
            kaldifst.StdConstFst(fst).write(f"{folder}/fst")
            with Path(folder, "fst").open("rb") as file:
                file.seek(len(_PREAMBLE))
                start, num_states, num_arcs = _COUNTS.unpack(file.read(_COUNTS.size))
                states, arcs = (
                    np.fromfile(file, _STATE, num_states),
                    np.fromfile(file, ARC, num_arcs),
                )
        return cls(
            np.arange(num_states, dtype=np.int32).repeat(states["f2"]), arcs, states["f0"], start
        )

    def to_kaldi(self, sort: str = "ilabel") -> Any:
        import kaldifst

        sources, arcs, size = self.sources, self.arcs, len(self.final)
        kinds = None, arcs["input"] == 0, arcs["output"] == 0
        counts = [np.bincount(sources, kind, size) for kind in kinds]
        states = np.rec.fromarrays([self.final, counts[0].cumsum() - counts[0], *counts], _STATE)
        with tempfile.TemporaryDirectory() as folder:
            with Path(folder, "fst").open("wb") as file:
                file.write(_PREAMBLE + _COUNTS.pack(self.start, size, len(arcs)))
                states.tofile(file)
                arcs[np.argsort(sources, kind="stable")].tofile(file)
            fst = kaldifst.StdVectorFst(kaldifst.StdConstFst.read(f"{folder}/fst"))
        kaldifst.arcsort(fst, sort)
        return fst

    def with_inputs(self, labels: np.ndarray) -> "Fst":
        """With `labels[n]` in place of each input label `n`."""
        arcs = self.arcs.copy()
        arcs["input"] = labels[arcs["input"]]
        return self._replace(arcs=arcs)

    def pushed(self) -> "Fst":
        """`fstpushspecial`: move costs so that what leaves each state sums to the same."""
        size, targets = len(self.final), self.arcs["target"]
        weights, ends = np.exp(-self.arcs["cost"], dtype=float), np.exp(-self.final, dtype=float)
        matrix = scipy.sparse.csr_array((weights, (self.sources, targets)), (size, size))
        mass = np.ones(size)
        for _ in range(200):  # The power method, with an arc from each final state to the start.
            onward = matrix @ mass + ends * mass[self.start]
            if np.ptp(np.log(onward / mass)) < 0.01:
                break
            mass = onward + 0.1 * mass
            mass /= mass[self.start]
        costs, arcs = -np.log(mass), self.arcs.copy()
        arcs["cost"] += costs[targets] - costs[self.sources]
        return self._replace(arcs=arcs, final=np.float32(self.final - costs))

    def with_fewer_epsilons(self) -> "Fst":
        """`fstrmepslocal`: join arcs that read nothing to the next, where the graph cannot grow."""
        sources, arcs, size = self.sources, self.arcs, len(self.final)
        while True:
            targets = arcs["target"]
            entering, leaving = np.bincount(targets, None, size), np.bincount(sources, None, size)
            entering[self.start] += 1
            speaks = np.bincount(sources, arcs["output"], size) > 0
            joins = (arcs["input"] == 0) & (self.final[targets] == np.inf)
            joins &= ((entering == 1) | (leaving == 1))[targets]
            joins &= (arcs["output"] == 0) | ~speaks[targets]
            joins &= np.bincount(sources[joins], None, size)[targets] == 0  # The last of a run.
            if not joins.any():
                return self._replace(sources=sources, arcs=arcs)
            first, second = matches(targets[joins], sources)
            joined = arcs[second]
            for field in "output", "cost":
                joined[field] += arcs[joins][field][first]
            kept = ~joins & (entering > np.bincount(targets[joins], None, size))[sources]
            sources = np.append(sources[kept], sources[joins][first])
            arcs = np.append(arcs[kept], joined)

    def with_self_loops(self) -> "Fst":
        """`add-self-loops --reorder=true`: a state may read again what was read to enter it.

        Where the arcs into a state differ, each label gets a state of its own before it.
        """
        arcs, size = self.arcs.copy(), len(self.final)
        reads = np.zeros(size, np.int32)
        reads[arcs["target"]] = arcs["input"]
        reads[self.start] = 0
        mixed = np.zeros(size, bool)
        mixed[arcs["target"][arcs["input"] != reads[arcs["target"]]]] = True
        reads[mixed] = 0
        moved = mixed[arcs["target"]] & (arcs["input"] > 0)
        keys = arcs["target"][moved].astype(np.int64) << 32 | arcs["input"][moved]
        keys, which = np.unique(keys, return_inverse=True)
        arcs["target"][moved] = size + which
        reads = np.append(reads, keys & 0xFFFFFFFF)
        looping = np.flatnonzero(reads)
        added = np.zeros(len(looping) + len(keys), ARC)
        added["target"] = np.append(looping, keys >> 32)
        added["input"][: len(looping)] = reads[looping]
        sources = np.concatenate([self.sources, looping, size + np.arange(len(keys))])
        final = np.pad(self.final, (0, len(keys)), constant_values=np.inf)
        return Fst(sources, np.append(arcs, added), final, self.start)
