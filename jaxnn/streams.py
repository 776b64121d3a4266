"""Work on streams of items: in batches, and in the background."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import TypeVar

T = TypeVar("T")


def packed(items: Iterable[T], size: Callable[[T], float], most: float) -> Iterator[list[T]]:
    """Runs of items whose sizes add up to `most` or less. A larger item is a run by itself.

    >>> list(packed([1, 2, 9, 3], float, 4))
    [[1, 2], [9], [3]]
    """
    run: list[T] = []
    held = 0.0
    for item in items:
        own = size(item)
        if run and held + own > most:
            yield run
            run, held = [], 0.0
        run.append(item)
        held += own
    if run:
        yield run


def ahead(items: Iterable[T], count: int) -> Iterator[T]:
    """The same items, of which `count` are always made in advance, starting now.

    It is for items that begin some work as they are made, as futures and JAX's arrays do.

    >>> numbers = iter(range(9))
    >>> next(ahead(numbers, 2)), next(numbers)
    (0, 3)
    """
    items = iter(items)
    made = deque(islice(items, count))

    def in_turn() -> Iterator[T]:
        for item in items:
            made.append(item)
            yield made.popleft()
        while made:  # Not `yield from`, which would hold on to the earlier ones.
            yield made.popleft()

    return in_turn()
