"""Samples to frames: filterbank, MFCC, deltas, normalisation, context windows, augmentation."""

from jaxnn.features.augment import augment, degrade, mask, noise_frames
from jaxnn.features.context import deltas, windows
from jaxnn.features.normalise import is_loud, is_steady, level, speech_mean
from jaxnn.features.spectra import Filterbank, extract, extract_long, log_mel, mfcc

__all__ = [
    "Filterbank",
    "augment",
    "degrade",
    "deltas",
    "extract",
    "extract_long",
    "is_loud",
    "is_steady",
    "level",
    "log_mel",
    "mask",
    "mfcc",
    "noise_frames",
    "speech_mean",
    "windows",
]
