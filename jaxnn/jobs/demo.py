"""Train on the speech that ships in the package, and decode prompts that were held out."""

from pathlib import Path
from typing import NamedTuple

from jaxnn import asr, io
from jaxnn.asr.results import Progress, no_progress
from jaxnn.io import timings
from jaxnn.io.files import StrPath
from jaxnn.jobs.outputs import OutputFolder
from jaxnn.jobs.training import train

DEMO_CORPUS = Path(__file__).parent.parent / "demo_corpus"
_QUICK = asr.Recipe(effort=0.3, mmi=0.0)


class Demo(NamedTuple):
    score: asr.Score
    example: asr.Result  # The longest held-out prompt, whose TextGrid and picture were saved.


def demo(
    out: StrPath,
    *,
    recipe: asr.Recipe = _QUICK,
    overwrite: bool = False,
    on_progress: Progress = no_progress,
) -> Demo:
    """Write `demo.model`, `text`, `example.TextGrid` and `example.png` to `out`."""
    from jaxnn.jobs.plots import as_png  # Importing matplotlib is slow.

    folder = OutputFolder(
        out, "demo", ["text", "example.TextGrid", "example.png"], overwrite=overwrite
    )
    model = train(
        DEMO_CORPUS / "train",
        folder.path / "demo.model",
        lexicon=DEMO_CORPUS / "lexicon.txt",
        recipe=recipe,
        history=False,
        on_progress=on_progress,
    ).model
    held_out = list(io.read_corpus(DEMO_CORPUS / "test"))
    results = asr.Recognizer(model).recognize(held_out, on_progress)
    shown, heard = max(zip(held_out, results, strict=True), key=lambda pair: pair[1].duration)
    (example,) = asr.Aligner(model).align([shown._replace(text=heard.text)])
    grid = timings.as_textgrid([timings.Placed(example)], [""], example.duration)
    with folder:
        folder.put("text", timings.as_text(results))
        folder.put("example.TextGrid", grid)
        folder.put("example.png", as_png(model, shown, example))
        folder.report(results)
    references = [utterance.text or "" for utterance in held_out]
    return Demo(asr.score(references, [result.text for result in results]), example)
