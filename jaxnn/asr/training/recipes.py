"""Recipes: what to train, as plain data."""

from dataclasses import dataclass, fields, replace
from numbers import Integral, Real
from typing import Any, Literal, get_args, get_type_hints

import numpy as np

from jaxnn.errors import InputError

MOST_UNITS = 20_000
_CTC_PASSES = 3  # With no alignments to learn from, CTC needs so many times the epochs.
_MOST = {
    "units": MOST_UNITS,
    "gaussians": 256,
    "width": 8192,
    "depth": 64,
    "context": 100,
    "augmentation": 3,
    "noise": 1,
    "dropout": 0.9,
    "copies": 20,
}
_MAY_BE_ZERO = {
    "context",
    "augmentation",
    "noise",
    "dropout",
    "mmi",
    "gmm_weight",
    "copies",
    "tuned_layers",
}


@dataclass(frozen=True)
class Recipe:
    """A size of None follows from the amount of speech."""

    # What scores frames: a network over tied states or over CTC's tokens, a GMM on cepstra, or a
    # GMM on the network's features.
    scorer: Literal["network", "ctc", "gmm", "tandem", "bottleneck"] = "network"
    network: Literal["tdnn", "mlp", "lstm", "conformer"] = "tdnn"
    triphones: bool = True
    adaptation: bool = True
    realignment: bool | None = None  # Halfway through. By default, only on an encoder.
    effort: float = 1.0  # Multiplies the network's training time, through the sizes left as None.
    units: int | None = None  # Tied states.
    gaussians: int | None = None  # For each unit, rounded down to a power of two.
    width: int | None = None
    depth: int | None = None  # Hidden layers; for the TDNN, those that splice.
    context: int | None = None  # Frames on each side of a window's centre.
    activation: Literal["relu", "tanh", "sigmoid"] = "relu"
    epochs: int | None = None
    batch: int | None = None  # Chunks of 1.44 s.
    learning_rate: float = 7e-3
    augmentation: float = 1.0
    noise: float = 0.0  # The share of chunks that get reverberation, and likewise noise.
    dropout: float | None = None
    mmi: float = 2.0  # The weight of the MMI loss beside cross-entropy.
    gmm_weight: float = 0.25  # Of the GMM's scores, interpolated with the scorer's in decoding.
    acoustic_scale: float = 0.11
    word_weight: float = -1.0
    # A pretrained model, by its folder or hub id, whose hidden layers are the network's input.
    encoder: str | None = None
    encoder_layer: int | None = None  # The last one that is run.
    copies: int | None = None  # Of the speech, at other speeds, that the encoder also hears.
    tuned_layers: int = 0  # The encoder's top layers that are fine-tuned in the end.

    def __post_init__(self) -> None:
        for name, kind in get_type_hints(Recipe).items():
            value = getattr(self, name)
            if problem := _problem(name, kind, value):
                raise InputError(f"the recipe's {name} must be {problem}, not {value!r}")
        if self.network in ("lstm", "conformer") and (self.width or 0) % 4:
            raise InputError(f"the recipe's width must be a multiple of 4, not {self.width}")
        if self.encoder and self.scorer not in ("network", "ctc"):
            raise InputError("an encoder's features go to a network, so its recipe can have no GMM")
        if self.tuned_layers and self.scorer == "ctc":
            raise InputError("the recipe's tuned_layers need a network over tied states, not CTC")

    def overridden(self, /, **settings: Any) -> "Recipe":
        known = [field.name for field in fields(self)]
        if unknown := [name for name in settings if name not in known]:
            raise InputError(f"a recipe has no {unknown[0]!r}; it has {', '.join(known)}")
        return replace(self, **settings)

    def sized(self, hours: float, devices: int = 1) -> "Recipe":
        """This recipe with every size set, for so many hours of speech and devices."""

        def grown(at_one_hour: float, power: float, least: int, most: int, step: int = 1) -> int:
            return int(np.clip(step * round(at_one_hour * hours**power / step), least, most))

        # A layer of an LSTM or a Conformer has many more weights than a TDNN's of its width.
        width, depth = {"lstm": (176, 2.2), "conformer": (112, 2.2)}.get(self.network, (176, 3.3))
        if (self.scorer, self.network) == ("ctc", "tdnn"):
            depth = 5.4  # It must see a whole phone and its neighbours, to mark that phone once.
        passes = self.effort**0.65 * (_CTC_PASSES if self.scorer == "ctc" else 1)
        batch = max(grown(26, 0.54, 8, 256, 2), 8 * devices)
        usual: dict[str, Any] = {
            "units": grown(700, 0.5, 100, 6000),
            "gaussians": 8 if self.scorer == "gmm" else 4,
            "width": grown(width * self.effort**0.2, 0.3, 96, 768, 32),
            "depth": grown(depth, 0.25, round(depth), 8),
            "epochs": max(1, round(passes * grown(30, -0.25, 3, 20))),
            "batch": devices * -(-batch // devices),
            "context": 3,
            "dropout": 0.0,
            "realignment": False,
        }
        if self.encoder:  # Its features need a shallower network and fewer passes, for CTC too.
            least = int(self.noise > 0)  # Only copies get noise.
            copies = grown(1.0, -1, least, 2) if self.copies is None else self.copies
            epochs = self.effort**0.65 * grown(9, -0.5, 2, 20) / (1 + copies) ** 0.75
            usual |= {"copies": copies, "epochs": max(2, round(epochs)), "realignment": True}
            usual |= {"width": max(192, usual["width"]), "depth": min(3, usual["depth"])}
            usual |= {"context": 1, "dropout": 0.1 if copies else 0.0}
        return replace(
            self, **{key: one for key, one in usual.items() if getattr(self, key) is None}
        )


def _problem(name: str, kind: Any, value: Any) -> str | None:
    """What a setting must be, if `value` is not that."""
    options = get_args(kind)
    if options and isinstance(options[0], str):
        return None if value in options else f"one of {', '.join(options)}"
    if type(None) in options:
        return None if value is None else _problem(name, options[0], value)
    if kind is bool:
        return None if isinstance(value, bool) else "true or false"
    if kind is str:
        return None if isinstance(value, str) and value else "a name"
    numeric = isinstance(value, Real if kind is float else Integral) and not isinstance(value, bool)
    if not numeric or not abs(value) < 2**31:
        return "a number" if kind is float else "a whole number"
    if value > (most := _MOST.get(name, np.inf)):
        return f"at most {most:,}"
    if name in _MAY_BE_ZERO:
        return None if value >= 0 else "0 or more"
    return None if value > 0 or name == "word_weight" else "above 0"


RECIPES = {
    "default": Recipe(),
    "best": Recipe(effort=4.0, augmentation=1.3),
    "lstm": Recipe(network="lstm", dropout=0.1, acoustic_scale=0.14),
    "conformer": Recipe(network="conformer", dropout=0.1, acoustic_scale=0.14),
    "ctc": Recipe(scorer="ctc", acoustic_scale=1.5, word_weight=1.5),
    "mlp": Recipe(network="mlp", depth=2, context=7, effort=0.5, mmi=0.0, gmm_weight=0.0),
    "tandem": Recipe(scorer="tandem", effort=0.5, mmi=0.0, gmm_weight=0.0, acoustic_scale=0.05),
    "gmm": Recipe(scorer="gmm", gmm_weight=0.0, acoustic_scale=0.06),
}


def as_recipe(recipe: Recipe | str) -> Recipe:
    if isinstance(recipe, Recipe):
        return recipe
    if recipe not in RECIPES:
        raise InputError(f"there is no recipe {recipe!r}; there are {', '.join(RECIPES)}")
    return RECIPES[recipe]
