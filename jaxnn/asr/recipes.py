"""Recipes: what to train, as plain data."""

from dataclasses import dataclass, fields, replace
from typing import Any, Literal, get_args, get_type_hints

import numpy as np

from jaxnn.errors import InputError


@dataclass(frozen=True)
class Recipe:
    """A size of None follows from the amount of speech."""

    acoustic_model: Literal["tdnn", "mlp", "gmm"] = "tdnn"
    triphones: bool = True
    adaptation: bool = True
    units: int | None = None  # Tied states.
    gaussians: int | None = None  # For each unit, at most.
    width: int | None = None
    depth: int | None = None  # Hidden layers; for the TDNN, those that splice.
    context: int = 3  # Frames on each side of a window's centre.
    activation: Literal["relu", "tanh", "sigmoid"] = "relu"
    epochs: int | None = None
    batch: int | None = None  # Chunks of 48 steps.
    learning_rate: float = 7e-3
    augmentation: float = 0.6
    realignments: int = 1
    acoustic_scale: float = 0.12
    word_weight: float = 1.0

    def __post_init__(self) -> None:
        for name, kind in get_type_hints(Recipe).items():
            value = getattr(self, name)
            if problem := _problem(name, kind, value):
                raise InputError(f"the recipe's {name} must be {problem}, not {value!r}")

    def overridden(self, **settings: Any) -> "Recipe":
        known = [field.name for field in fields(self)]
        if unknown := [name for name in settings if name not in known]:
            raise InputError(f"a recipe has no {unknown[0]!r}; it has {', '.join(known)}")
        return replace(self, **settings)

    def sized(self, hours: float) -> "Recipe":
        """This recipe with every size set, for so many hours of speech."""

        def grown(at_one_hour: float, power: float, least: int, most: int, step: int = 1) -> int:
            return int(np.clip(step * round(at_one_hour * hours**power / step), least, most))

        return replace(
            self,
            units=self.units or grown(700, 0.5, 100, 6000),
            gaussians=self.gaussians or (16 if self.acoustic_model == "gmm" else 4),
            width=self.width or grown(176, 0.3, 96, 768, 32),
            depth=self.depth or grown(3.3, 0.25, 3, 8),
            epochs=self.epochs or grown(18, -0.35, 3, 24),
            batch=self.batch or grown(26, 0.4, 4, 128, 2),
        )


def _problem(name: str, kind: Any, value: Any) -> str | None:
    """What a setting must be, if `value` is not that."""
    options = get_args(kind)
    if options and isinstance(options[0], str):
        return None if value in options else f"one of {', '.join(options)}"
    if kind is bool:
        return None if isinstance(value, bool) else "true or false"
    if value is None and type(None) in options:
        return None
    if type(value) not in ((int, float) if kind is float else (int,)) or not np.isfinite(value):
        return "a number" if kind is float else "a whole number"
    if name in ("context", "augmentation", "realignments"):
        return None if value >= 0 else "0 or more"
    return None if value > 0 or name == "word_weight" else "above 0"


RECIPES = {
    "default": Recipe(),
    "mlp": Recipe(acoustic_model="mlp", depth=3, context=7),
    "gmm": Recipe(acoustic_model="gmm", acoustic_scale=0.07),
}


def named_recipe(name: str) -> Recipe:
    if name not in RECIPES:
        raise InputError(f"there is no recipe {name!r}; there are {', '.join(RECIPES)}")
    return RECIPES[name]
