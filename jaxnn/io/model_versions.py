"""Bring the content of an earlier release's model file up to the present format."""

from jaxnn.asr.calibration import EVIDENCE
from jaxnn.io.tensors import Stored

_RENAMED = {"adapter/": "fmllr/", "placer/": "refiner/", "second_opinion/": "interpolated/"}
# Version 1 did not store the settings below. They are those of the release that wrote it.
_BANK = {"sample_rate": 16000, "num_bins": 40, "window_ms": 25, "shift_ms": 10}
_BANK_SHAPE = {"preemphasis": 0.97, "low_hz": 20.0, "high_hz": None}
_FRONTEND = {"bank": _BANK | _BANK_SHAPE, "dynamic_range": 14.0, "prior_frames": 50, "scale": 0.3}
_FMLLR = {
    "prior_frames": 100.0,
    "fewest_frames": 400,
    "pass_frames": [1500, 6000],
    "sharpness": 2.5,
}
_REFINER = {"sharpness": 2.0, "change_weight": 2.5}


def up_to_date(stored: Stored) -> Stored:
    if stored.settings["version"] == 1:
        return _from_version_1(stored)
    if (fitted := stored.settings["calibration"]) and len(fitted[1]) != len(EVIDENCE):
        stored.settings["calibration"] = None  # It was for other evidence, so the default serves.
    return stored


def _from_version_1(stored: Stored) -> Stored:
    def renamed(name: str) -> str:
        old = next((old for old in _RENAMED if name.startswith(old)), None)
        return _RENAMED[old] + name.removeprefix(old) if old else name

    settings, arrays = dict(stored.settings), {renamed(n): a for n, a in stored.arrays.items()}
    settings["halved"] = list(map(renamed, settings["halved"]))
    settings["frontend"] = _FRONTEND | {"num_bins": settings.pop("num_bins")}
    arrays["frontend/mean"] = arrays.pop("mean")
    settings |= {"state_shift": 0.01, "gmm_weight": settings.pop("second_opinion", 0.0)}
    if "fmllr/basis" in arrays:
        settings["fmllr"] = _FMLLR
    if "trust" in settings:  # The refiner read the acoustic model's frames.
        settings["refiner"] = _REFINER | {"trust": settings.pop("trust")}
        settings["refiner/frontend"] = settings["frontend"]
        arrays["refiner/frontend/mean"] = arrays["frontend/mean"]
    return Stored(settings | {"version": 2, "calibration": None}, arrays)
