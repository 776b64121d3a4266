"""The `train` command."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from jaxnn.cli.options import Corpus, reads_corpus
from jaxnn.cli.terminal import MOST_LISTED, progress, say
from jaxnn.errors import InputError, some_of
from jaxnn.machine import describe_devices

if TYPE_CHECKING:
    from jaxnn.asr import Epoch


@reads_corpus
def train(
    corpus: Corpus,
    model: Annotated[str, Argument(help="The model file to write.")],
    lexicon: Annotated[
        Path | None, Option(help="Pronunciations. Without them, letters are the phones.")
    ] = None,
    recipe: Annotated[
        str, Option(help="default, best, lstm, conformer, ctc, mlp, tandem, gmm, or a .toml file.")
    ] = "default",
    encoder: Annotated[
        str | None,
        Option(help="Whisper or wav2vec2, by folder or hub id, to train on its hidden layers."),
    ] = None,
    embed_encoder: Annotated[
        bool, Option("--embed-encoder", help="Put the encoder in the model file, for offline use.")
    ] = False,
    init: Annotated[Path | None, Option(help="A model to fine-tune.")] = None,
    valid: Annotated[
        Path | None, Option(help="A corpus on which to measure the network as it trains.")
    ] = None,
    labels: Annotated[
        Path | None, Option(help="Frame labels (.npz or .ark). CORPUS is then a file of features.")
    ] = None,
    seed: Annotated[int, Option(min=0, max=2**31 - 1, help="The network's random seed.")] = 0,
    distributed: Annotated[
        bool, Option("--distributed", help="Be one of the processes that Slurm or MPI started.")
    ] = False,
    coordinator: Annotated[
        str | None, Option(help="HOST:PORT of process 0, to start several processes by hand.")
    ] = None,
    processes: Annotated[int | None, Option(min=1, help="With --coordinator: how many.")] = None,
    process: Annotated[int | None, Option(min=0, help="With --coordinator: which, from 0.")] = None,
    **reading: Any,
) -> None:
    """Train a recogniser from audio and transcripts, or resume such a run."""
    if distributed or (coordinator, processes, process) != (None, None, None):
        if labels:
            raise typer.BadParameter("--labels trains in one process")
        _join(coordinator, processes, process)
    import jax

    from jaxnn import jobs

    if labels:
        if lexicon or encoder or embed_encoder or init or valid:
            raise typer.BadParameter(
                "--labels goes with none of --lexicon, --encoder, --init and --valid"
            )
        with progress() as on_progress:
            hybrid = jobs.train_on_frames(
                corpus,
                labels,
                model,
                recipe=recipe,
                seed=seed,
                on_progress=on_progress,
                on_epoch=_show,
            )
        say(f"Wrote {model}: a network with {len(hybrid.log_priors):,} units, for `jaxnn export`")
        return
    began = time.monotonic()
    with _leaving_at_once(), progress() as on_progress:
        training = jobs.train(
            corpus,
            model,
            lexicon=lexicon,
            recipe=recipe,
            encoder=encoder,
            embed_encoder=embed_encoder,
            init=init,
            valid=valid,
            seed=seed,
            on_progress=on_progress,
            **reading,
            on_epoch=None if jax.process_index() else _show,
        )
    for result in training.left_out:
        say(f"left out: {result.id}: {result.reason}", "yellow")
    if jax.process_index():
        return
    if unknown := training.unknown_words:
        examples = [f"{', '.join(words)} ({name})" for name, words in unknown.items()]
        say(
            f"note: {len(unknown):,} utterances have words that are not in the lexicon, and were "
            f"guessed where possible: {some_of(examples, MOST_LISTED)}",
            "yellow",
        )
    if training.unheard_phones:
        say(f"note: no transcript uses the phones {' '.join(training.unheard_phones)}", "yellow")
    if score := training.held_out:
        say(
            f"On {score.words:,} held-out words, with an n-gram of the other transcripts: "
            f"{score.word_error:.1f}% word error, {score.character_error:.1f}% character error"
        )
    if training.would_gain_from_encoder and not init:
        say(
            "note: with this little speech, `--encoder openai/whisper-small` usually removes a "
            "third of the errors or more. It is a download of 1 GB, and decodes more slowly."
        )
    ngram = training.model.language_model
    say(
        f"Wrote {model}: {len(training.model.phones)} phones, "
        f"{training.model.acoustic.topology.num_units:,} units and a language model of "
        f"{len(ngram.words) - 1 if ngram else 0:,} words, "
        f"from {60 * training.hours:,.1f} min of speech "
        f"({len(training.left_out):,} utterances left out), in {time.monotonic() - began:.0f} s "
        f"on {describe_devices()}"
    )


def _show(record: "Epoch") -> None:
    figures = {"frame accuracy": record.frame_accuracy, "word error": record.word_error}
    measured = (f", {name} {value:.1f}%" for name, value in figures.items() if value is not None)
    done = f"{round(record.epoch, 2):g}/{record.epochs}"
    say(f"epoch {done}: loss {record.loss:.3f}{''.join(measured)}")


def _join(coordinator: str | None, processes: int | None, process: int | None) -> None:
    """Connect to the other processes. The coordinator listens only on the address given."""
    import jax

    if (coordinator, processes, process) == (None, None, None):
        settings: dict[str, Any] = {}
    elif coordinator and processes and process is not None and process < processes:
        settings = {"coordinator_bind_address": coordinator}
        settings |= {"cluster_detection_method": "deactivate"}
    else:
        raise typer.BadParameter("give --coordinator, --processes N and a --process under N")
    try:
        jax.distributed.initialize(coordinator, processes, process, **settings)
    except (ValueError, RuntimeError) as error:
        raise InputError(f"cannot join the other processes: {error}") from error


@contextmanager
def _leaving_at_once() -> Iterator[None]:
    """One of several processes that fails must not wait at exit for those that wait for it."""
    import jax

    try:
        yield
    except (InputError, KeyboardInterrupt, jax.errors.JaxRuntimeError) as error:
        if jax.process_count() == 1:
            raise
        say(f"error: {str(error) or 'interrupted'}", "red")
        os._exit(2)
