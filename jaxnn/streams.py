"""Keep background work going while its earlier results are in use."""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TypeVar

T = TypeVar("T")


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
