from contextlib import suppress

from jaxnn.errors import InputError
from jaxnn.io import read_recipe

RECIPE = b'base = "mlp"\nwidth = 64\nlearning_rate = 0.01\n'


def test_a_recipe_as_windows_saves_it(tmp_path):
    (tmp_path / "x.TOML").write_bytes(b"\xef\xbb\xbf" + RECIPE.replace(b"\n", b"\r\n"))
    assert read_recipe(tmp_path / "x.TOML") == read_recipe("mlp").overridden(
        width=64, learning_rate=0.01
    )


def test_damage_gives_our_own_error(tmp_path, damaged):
    survived = 0
    for content in [*damaged(RECIPE), b"width = " + b"[" * 5000]:
        (tmp_path / "x.toml").write_bytes(content)
        with suppress(InputError):
            survived += bool(read_recipe(tmp_path / "x.toml"))
    assert 0 < survived < 150
