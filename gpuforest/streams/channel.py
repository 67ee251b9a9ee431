"""A short queue between two threads, which either can end."""

import threading
from collections import deque
from collections.abc import Iterator
from typing import Generic, TypeVar

Item = TypeVar("Item")
_WAKE_S = 0.2  # on Windows, Ctrl-C does not end a wait


class Channel(Generic[Item]):
    """When it is full, `put` waits; or, if it `drops`, the new item pushes the oldest out."""

    def __init__(self, capacity: int, drops: bool = False) -> None:
        self._items: deque[Item] = deque(maxlen=capacity)
        self._drops = drops
        self._is_closed = False
        self._changed = threading.Condition()

    def wait_for_room(self) -> None:
        with self._changed:
            while len(self._items) == self._items.maxlen and not (self._drops or self._is_closed):
                self._changed.wait(_WAKE_S)

    def put(self, item: Item) -> bool:
        """Add an item, waiting for room if need be. Returns False, and adds nothing, if it is closed."""
        with self._changed:
            self.wait_for_room()
            if not self._is_closed:
                self._items.append(item)
                self._changed.notify_all()
            return not self._is_closed

    def close(self) -> None:
        """Refuse further items, and wake all who wait. Items that are already in it can still be taken."""
        with self._changed:
            self._is_closed = True
            self._changed.notify_all()

    def peek(self) -> Item | None:
        """Waits for an item and leaves it there. None means that there will be no more."""
        with self._changed:
            while not (self._items or self._is_closed):
                self._changed.wait(_WAKE_S)
            return self._items[0] if self._items else None

    def __iter__(self) -> Iterator[Item]:
        while self.peek() is not None:
            with self._changed:
                item = self._items.popleft()
                self._changed.notify_all()
            yield item
