"""Where arrays live when there are several devices, and perhaps several processes.

The devices of one process compute just what one device would: XLA splits each batch among them.
Processes have their own examples, so each runs its own part of a step under `shard_map`, and an
array of which each has its own version gets a first axis of processes. With one device, every
method here leaves things as they are.
"""

import collections
import contextlib
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

from jaxnn.errors import InputError
from jaxnn.machine import own_devices

FAST_PRODUCTS = "BF16_BF16_F32"  # JAX's name for the precision of `fast_products`.


def on_accelerator() -> bool:
    """Whether this process computes on a GPU or a TPU."""
    return Devices.visible(local=True).platform != "cpu"


def fast_products() -> contextlib.AbstractContextManager[Any]:
    """A context in which matrix products round their operands to bfloat16 and sum in float32.

    Parameters and results stay float32. It applies to all that this thread traces or calls, on a
    TPU or a GPU that has bfloat16, and changes nothing on a CPU.

    >>> with fast_products():
    ...     float(jax.numpy.ones(3) @ jax.numpy.ones(3))
    3.0
    """
    capability = str(getattr(own_devices()[0], "compute_capability", "")).partition(".")[0]
    if not on_accelerator() or (capability.isdigit() and int(capability) < 8):
        return contextlib.nullcontext()
    return jax.default_matmul_precision(FAST_PRODUCTS)


def is_split(array: jax.Array) -> bool:
    """Whether XLA may spread this array, traced or not, over several devices."""
    return bool(jax.typeof(array).sharding.mesh.auto_axes)


@dataclass(frozen=True)
class Devices:
    """The devices that a call runs on."""

    platform: str
    mesh: Mesh | None = None  # ["process", "local"], or None for JAX's default device alone.

    @classmethod
    def visible(cls, *, local: bool = False) -> "Devices":
        """All of them, or this process's. Under `jax.default_device`, only that one."""
        devices = own_devices() if local or jax.default_device.value else jax.devices()
        if len(devices) == 1:
            return cls(devices[0].platform)
        counts = collections.Counter(device.process_index for device in devices)
        if len(set(counts.values())) > 1:
            raise InputError(f"each process needs as many devices, but they have {dict(counts)}")
        grid = np.reshape(sorted(devices, key=lambda d: d.process_index), (len(counts), -1))
        return cls(devices[0].platform, Mesh(grid, ("process", "local"), (AxisType.Auto,) * 2))

    @property
    def processes(self) -> int:
        return 1 if self.mesh is None else self.mesh.shape["process"]

    @property
    def process(self) -> int:
        return jax.process_index() if self.processes > 1 else 0

    @property
    def own_axes(self) -> int:
        """How many axes `put_own` adds in front."""
        return int(self.processes > 1)

    def has_room_for(self, size: int) -> bool:
        """Whether so many bytes would take under a quarter of an accelerator's memory."""
        memory = own_devices()[0].memory_stats() if self.platform != "cpu" else None
        return 4 * size < (memory or {}).get("bytes_limit", 0)

    def put_own(self, tree: Any) -> Any:
        """Put this process's arrays on each of its devices."""
        if self.processes == 1:
            return self.put_common(tree)
        stacked = jax.tree.map(lambda leaf: np.asarray(leaf)[None], jax.device_get(tree))
        return jax.tree.map(lambda leaf: self._from_host(leaf, "process"), stacked)

    def put_common(self, tree: Any) -> Any:
        """Put arrays that are the same in every process on each device."""
        if self.processes == 1:
            return jax.device_put(tree, self.mesh and self._sharding())
        return jax.tree.map(lambda leaf: self._from_host(np.asarray(leaf)), jax.device_get(tree))

    def put_first(self, tree: Any) -> Any:
        """Put the first process's arrays on each device."""
        if self.processes == 1:
            return self.put_common(tree)
        return jax.jit(_first, out_shardings=self._sharding())(self.put_own(tree))

    def put_on_each(self, tree: Any) -> list[Any]:
        """A separate copy for each device of this process."""
        devices = [None] if self.mesh is None else self.mesh.local_devices
        return [jax.device_put(tree, device) for device in devices]

    def get_common(self, tree: Any) -> Any:
        """Arrays that every device holds, as plain arrays that are bound to none of them."""
        return tree if self.mesh is None else jax.device_put(jax.device_get(tree))

    def get_own(self, tree: Any) -> Any:
        """The inverse of `put_own`."""
        if self.processes > 1:
            tree = jax.tree.map(lambda leaf: leaf.addressable_data(0)[0], tree)
        return self.get_common(tree)

    def exchange(self, numbers: Any) -> np.ndarray:
        """Every process's `numbers`, as [processes, ...]. All of them must call this."""
        if self.processes == 1:
            return np.asarray(numbers)[None]
        everywhere = jax.jit(_same, out_shardings=self._sharding())
        return jax.device_get(everywhere(self.put_own(np.asarray(numbers))))

    @contextlib.contextmanager
    def agreeing(self, subject: str) -> Iterator[list[Any]]:
        """A list for facts that every process must share, or one could wait for ever.

        If they differ, or the body raises an `InputError` in one process, all of them raise one.
        """
        facts: list[Any] = []
        try:
            yield facts
        except InputError:
            self.exchange(-1)
            raise
        if self.processes > 1:
            digests = self.exchange(zlib.crc32(repr(facts).encode()) >> 1)
            if digests.min() < 0:
                raise InputError(f"process {digests.argmin()} could not use its arguments")
            if digests.min() < digests.max():
                raise InputError(f"the processes differ in {subject}: this one has {facts}")

    def in_each_process(self, function: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
        """`function(common, own) -> own`, for use in traced code. Differentiate it from outside."""
        if self.mesh is None or self.processes == 1:
            return function

        def one(common: Any, own: Any) -> Any:
            return jax.tree.map(lambda leaf: jnp.asarray(leaf)[None], function(common, _first(own)))

        return jax.shard_map(
            one,
            mesh=self.mesh,
            in_specs=(PartitionSpec(), PartitionSpec("process")),
            out_specs=PartitionSpec("process"),
            axis_names={"process"} if self.mesh.shape["local"] > 1 else {"process", "local"},
            check_vma=False,  # It would refuse a user's `scan` that starts from zeros.
        )

    def split(self, own: Any, axis: int = 0) -> Any:
        """In traced code, share an axis among a process's devices. It need not divide evenly."""
        return self._constrain(own, *["process"] * self.own_axes, *[None] * axis, "local")

    def whole(self, common: Any) -> Any:
        """In traced code, keep all of each array on every device."""
        return self._constrain(common)

    def _constrain(self, tree: Any, *axes: str | None) -> Any:
        if self.mesh is None:
            return tree
        return jax.lax.with_sharding_constraint(tree, self._sharding(*axes))

    def _from_host(self, leaf: np.ndarray, *axes: str) -> jax.Array:
        sharding, first = self._sharding(*axes), (self.processes,) if axes else leaf.shape[:1]
        copies = [jax.device_put(leaf, device) for device in sharding.addressable_devices]
        return jax.make_array_from_single_device_arrays(first + leaf.shape[1:], sharding, copies)

    def _sharding(self, *axes: str | None) -> NamedSharding:
        assert self.mesh is not None
        return NamedSharding(self.mesh, PartitionSpec(*axes))


def _first(tree: Any) -> Any:
    return jax.tree.map(lambda leaf: leaf[0], tree)


def _same(tree: Any) -> Any:
    return tree
