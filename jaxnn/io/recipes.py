"""Recipes as TOML files."""

import tomllib
from pathlib import Path

from jaxnn.asr.training.recipes import Recipe, as_recipe
from jaxnn.errors import InputError
from jaxnn.io.files import StrPath, read_text


def read_recipe(source: StrPath) -> Recipe:
    """A recipe by its name, or a `.toml` file's settings over the recipe that its `base` names."""
    if Path(source).suffix.lower() != ".toml":
        return as_recipe(str(source))
    text = read_text(source)
    try:
        settings = tomllib.loads(text)
        return as_recipe(str(settings.pop("base", "default"))).overridden(**settings)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{source}: {error}") from error
