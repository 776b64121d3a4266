import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import safetensors.numpy

from jaxnn import nn
from jaxnn.errors import InputError
from jaxnn.io.checkpoints import from_arrays, load_checkpoint, save_checkpoint, to_arrays

TREE = {"layers": [{"weights": np.arange(6, dtype=np.float32).reshape(2, 3).T}]}


def test_training_goes_on_from_a_file_as_if_it_had_never_stopped(tmp_path):
    network, optimizer = nn.mlp([2, 4, 2], dropout=0.1), optax.adam(optax.linear_schedule(1, 0, 20))
    params = network.init(jax.random.key(0))
    data = np.random.default_rng(0).standard_normal((9, 2)), np.arange(9) % 2

    def run(start, epochs):
        return nn.train(
            network, start, data, optimizer=optimizer, batch_size=4, epochs=epochs
        ).state

    save_checkpoint(tmp_path / "state", run(params, 2))
    loaded = load_checkpoint(tmp_path / "state", nn.initial_state(params, optimizer))
    assert jax.tree.all(jax.tree.map(np.array_equal, run(loaded, 2), run(params, 4)))


def test_every_kind_of_leaf_survives(tmp_path):
    arrays = [jnp.ones(3, jnp.bfloat16), jnp.int32(7), np.array([True]), np.zeros((0, 2)), TREE]
    tree = {"arrays": arrays, "key": jax.random.key(5), "none": None, "numbers": (3, 0.1, True)}
    save_checkpoint(tmp_path / "all", tree)
    loaded = load_checkpoint(tmp_path / "all", tree)
    assert repr(loaded) == repr(tree)


def test_a_template_needs_no_values(tmp_path):
    tree = {"bias": jnp.arange(3.0), "key": jax.random.key(5, impl="rbg")}
    save_checkpoint(tmp_path / "tree", tree)
    assert repr(load_checkpoint(tmp_path / "tree", jax.eval_shape(lambda: tree))) == repr(tree)


def test_trees_share_a_dictionary_under_prefixes():
    arrays = to_arrays(TREE, "a/") | to_arrays([1.5], "b/")
    assert list(arrays) == ["a/layers/0/weights", "b/0"]
    assert from_arrays(arrays, [0.0], "b/") == [1.5]


@pytest.mark.parametrize(
    ("layer", "message"),
    [
        ({"weights": np.zeros((2, 3), "f")}, r"0/weights' is float32\[3, 2\].* float32\[2, 3\]"),
        ({"weights": np.zeros((3, 2), int)}, "0/weights' is float32.* int64"),
        ({"weights": np.zeros((3, 2), "f"), "bias": np.zeros(2)}, "0/bias' is missing"),
        ({}, "0/weights' has no place"),
    ],
)
def test_a_mismatch_names_the_file_and_the_leaf(tmp_path, layer, message):
    save_checkpoint(tmp_path / "tree", TREE)
    with pytest.raises(InputError, match=f"tree: array 'layers/{message}"):
        load_checkpoint(tmp_path / "tree", {"layers": [layer]})


def with_header(**metadata):
    return safetensors.numpy.save(to_arrays(TREE), metadata)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "damaged"),
        (with_header(**{"jaxnn-checkpoint": '{"version": 1}'})[:-1], "damaged"),
        (with_header(format="pt"), "not a jaxnn checkpoint"),
        (with_header(**{"jaxnn-checkpoint": '{"version": 2}'}), "version 2.*upgrade"),
        (None, "No such file"),
    ],
    ids=["empty", "cut", "foreign", "newer", "absent"],
)
def test_a_bad_file_is_named(tmp_path, content, message):
    if content is not None:
        (tmp_path / "bad").write_bytes(content)
    with pytest.raises(InputError, match=f"bad: .*{message}"):
        load_checkpoint(tmp_path / "bad", TREE)


@pytest.mark.parametrize(
    ("tree", "message"),
    [({"f": print}, "'f' is a builtin"), ({"a/b": 1, "a": {"b": 2}}, "both named 'a/b'")],
)
def test_a_failed_save_leaves_the_old_file(tmp_path, tree, message):
    save_checkpoint(tmp_path / "tree", [1])
    with pytest.raises(InputError, match=message):
        save_checkpoint(tmp_path / "tree", tree)
    assert load_checkpoint(tmp_path / "tree", [0]) == [1]
    assert [path.name for path in tmp_path.iterdir()] == ["tree"]


@pytest.mark.parametrize("saved_wide", [False, True])
def test_a_checkpoint_loads_with_and_without_x64(tmp_path, saved_wide):
    def tree():
        return {"weights": jnp.arange(3) / 4, "step": jnp.asarray(7), "key": jax.random.key(1)}

    with jax.enable_x64(saved_wide):
        save_checkpoint(tmp_path / "tree", tree())
    with jax.enable_x64(not saved_wide):
        loaded, wanted = load_checkpoint(tmp_path / "tree", tree()), tree()
        for name, leaf in wanted.items():
            assert loaded[name].dtype == leaf.dtype and (loaded[name] == leaf).all()


def test_a_value_that_needs_64_bits_is_not_cut_short():
    with pytest.raises(InputError, match="too large for int32"):
        from_arrays({"0": np.array(2**40)}, [jnp.int32(0)])
