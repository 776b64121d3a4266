"""Train a model file from a corpus, or from files of features and labels."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from pathlib import Path

import jax

from jaxnn import asr, io
from jaxnn.acoustic import Hybrid
from jaxnn.asr import Epoch, Model, Recipe, Training, Utterance
from jaxnn.asr.results import Progress, no_progress
from jaxnn.asr.training.checkpoints import from_every_process
from jaxnn.asr.training.filtering import nothing_usable
from jaxnn.errors import InputError, some_of
from jaxnn.io.archives import are_transition_ids
from jaxnn.io.corpus import find_entries
from jaxnn.io.entries import Entry
from jaxnn.io.files import StrPath, locked
from jaxnn.io.model import HYBRID, MODEL, embeds_encoder
from jaxnn.io.segments import cut_at_turns
from jaxnn.jobs.history import HistoryFiles
from jaxnn.jobs.reading import Reading


def train(
    corpus: StrPath,
    model: StrPath,
    *,
    lexicon: StrPath | None = None,
    recipe: Recipe | StrPath = "default",
    encoder: StrPath | None = None,
    embed_encoder: bool = False,
    init: Model | StrPath | None = None,
    valid: StrPath | None = None,
    history: bool = True,
    seed: int = 0,
    tiers: Sequence[str] = (),
    channel: int | None = None,
    speaker_characters: int | None = None,
    allow_commands: bool = False,
    on_progress: Progress = no_progress,
    on_epoch: Callable[[Epoch], None] | None = None,
) -> Training:
    """Train on a corpus and write the model. It replaces an earlier model, but no other file.

    Until then the folder `MODEL.work` holds frames and checkpoints, from which the same call
    resumes. Under `jax.distributed`, each process reads its share, and the first writes the model.
    `valid` is a corpus to watch the network on. With `history`, what was seen is written to
    `MODEL.history.jsonl` as it comes, and drawn in `MODEL.history.png`.
    """

    def entries_of(path: StrPath) -> Sequence[Entry]:
        found = find_entries(path, speaker_characters, allow_commands=allow_commands, tiers=tiers)
        return cut_at_turns(found)

    entries, watched = _share(entries_of(corpus)), None
    if valid is not None:
        watched = _readable(Reading(entries_of(valid), True, channel, no_progress))
    reading = Reading(entries, True, channel, on_progress)
    if init is None or isinstance(init, Model):
        start = init
    else:
        start = io.load_model(init, encoder=encoder, on_progress=on_progress)
        embed_encoder = embed_encoder or embeds_encoder(init)
    words = io.read_lexicon(lexicon, start.phones if start else None) if lexicon else None
    recipe = recipe if isinstance(recipe, Recipe) else io.read_recipe(recipe)
    MODEL.check_replaceable(model)
    name = encoder or recipe.encoder
    pretrained = io.load_encoder(name, on_progress) if name else None
    if embed_encoder and not (pretrained or (start and start.acoustic.needs_samples)):
        raise InputError("--embed-encoder needs --encoder")
    workspace, writes = io.Workspace(f"{model}.work"), jax.process_index() == 0
    files = HistoryFiles(model, on_epoch) if history and writes else None

    failures: list[asr.Result] = []

    def speech() -> Iterator[Utterance]:
        for outcome in reading:
            if isinstance(outcome, asr.Result):
                failures.append(outcome)
            else:
                yield outcome
        if len(failures) == len(entries) and jax.process_count() == 1:
            raise nothing_usable(failures)

    lock = Path(model).with_name(f".{Path(model).name}.jaxnn-lock")
    with locked(lock, f"{model}: another run is training it") if writes else nullcontext():
        try:
            training = asr.train(
                speech(),
                words,
                recipe=recipe,
                encoder=pretrained,
                init=start,
                valid=watched,
                seed=seed,
                store=workspace,
                on_epoch=files.add if files else on_epoch,
                on_progress=on_progress,
            )
        except BaseException:
            if writes and not workspace.has_checkpoints():
                workspace.remove()
            raise
        from_every_process()
        if writes:
            io.save_model(model, training.model, embed_encoder=embed_encoder)
            workspace.remove()
        if files:
            files.finish()
    return training._replace(left_out=sorted(training.left_out + failures))


def _readable(reading: Reading) -> Iterator[Utterance]:
    failures = []
    for outcome in reading:
        if isinstance(outcome, asr.Result):
            failures.append(f"{outcome.id}: {outcome.reason}")
        else:
            yield outcome
    if failures:
        warnings.warn(f"left out of validation: {some_of(failures)}", stacklevel=2)


def _share(entries: Sequence[Entry]) -> list[Entry]:
    """This process's entries, with each speaker's together."""
    entries = sorted(entries, key=lambda entry: entry.speaker or "")
    index, count = jax.process_index(), jax.process_count()
    return entries[len(entries) * index // count : len(entries) * (index + 1) // count]


def train_on_frames(
    features: StrPath,
    labels: StrPath,
    model: StrPath,
    *,
    recipe: Recipe | StrPath = "default",
    seed: int = 0,
    on_progress: Progress = no_progress,
    on_epoch: Callable[[Epoch], None] | None = None,
) -> Hybrid:
    """Train a network on `.npz` files or Kaldi archives of features and labels, and write it."""
    recipe = recipe if isinstance(recipe, Recipe) else io.read_recipe(recipe)
    HYBRID.check_replaceable(model)
    files = HistoryFiles(model, on_epoch)
    rows, units = io.read_features(features), io.read_labels(labels)
    if Path(labels).suffix.lower() != ".npz" and are_transition_ids(units.values()):
        raise InputError(f"{labels}: holds Kaldi's transition ids; convert them with ali-to-pdf")
    names = [name for name in rows if name in units]
    if not names:
        raise InputError(f"{features} and {labels} have no id in common")
    if alone := sorted(rows.keys() ^ units.keys()):
        warnings.warn(f"left out, with features or labels only: {some_of(alone)}", stacklevel=2)
    hybrid = asr.train_on_frames(
        [rows[name] for name in names],
        [units[name] for name in names],
        recipe=recipe,
        names=names,
        seed=seed,
        on_progress=on_progress,
        on_epoch=files.add,
    )
    io.save_hybrid(model, hybrid)
    files.finish()
    return hybrid
