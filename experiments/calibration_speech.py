"""The training speakers that the English model and its n-gram never see, to fit confidences on."""

from pathlib import Path


def calibration_speakers(corpora):
    """Their folders in each corpus: 22 minutes of Common Voice, and 12 of speechocean."""
    voices, learners = (
        sorted(path for path in Path(corpora, name, "train").iterdir() if path.is_dir())
        for name in ("commonvoice", "speechocean")
    )
    return {
        "commonvoice": [one for one in voices if len(list(one.glob("*.opus"))) <= 4],
        "speechocean": learners[::12],
    }
