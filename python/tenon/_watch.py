"""Callbacks, each on the thread that added it, for the length of a `with` block."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager

from . import _core
from ._values import Callback, Error, Event, as_names, choose

ACTIONS = {"ignore": 1, "warn": 2, "fail": 4}

# Given a context and a scope in it, adds a callback there if it has one for that context.
Attach = Callable[[int, object], _core.Handle | None]


class Block:
    def __init__(self, attach: Attach) -> None:
        self.attach = attach
        self.watchers: dict[int, _core.Handle | None] = {}
        self.is_over = False


class Watching:
    """A thread's blocks, and for each context a scope with their callbacks. Only that thread touches the scopes."""

    def __init__(self) -> None:
        self.blocks: list[Block] = []
        self.scopes: dict[int, object] = {}

    def scope(self, context: int) -> object:
        self.sweep()
        if context not in self.scopes:
            self.scopes[context] = _core.new_scope(context)
        for block in self.blocks:
            if context not in block.watchers:
                block.watchers[context] = block.attach(context, self.scopes[context])
        return self.scopes[context]

    def sweep(self) -> None:
        for block in [block for block in self.blocks if block.is_over]:
            self.blocks.remove(block)
            for context, watcher in block.watchers.items():
                if watcher is not None:
                    _core.detach(self.scopes[context], watcher)


@contextmanager
def own_watching() -> Iterator[Watching]:
    """The thread's state, out of the extension's reach while it is changed."""
    watching = _core.swap_watching(None) or Watching()
    try:
        yield watching
    finally:
        _core.swap_watching(watching if watching.blocks else None)


@contextmanager
def attached(attach: Attach) -> Iterator[None]:
    block = Block(attach)
    with own_watching() as watching:
        watching.blocks.append(block)
    try:
        yield
    finally:
        # If it ends on another thread or inside a callback, the next call removes it.
        block.is_over = True
        with own_watching() as watching:
            watching.sweep()


def encode_only(only: Iterable[str] | None) -> bytes:
    names = () if only is None else as_names(only)
    if only is not None and not (names and all(names)):
        raise Error("`only` takes op types or the names of nodes, and is empty")
    return b"".join(name.encode() + b"\0" for name in names)


def watch(
    callback: Callable[[Event], object],
    *,
    only: Iterable[str] | None = None,
    before: bool = False,
    as_planned: bool = False,
) -> AbstractContextManager[None]:
    """Shows `callback` each op that this thread runs. It may set the event's `outputs` to replace them."""
    held = Callback(callback)
    names = encode_only(only)
    return attached(lambda _, scope: _core.attach_callable(scope, names, held.number, before, as_planned))


def check_numerics(
    *, nan: str = "fail", infinity: str = "ignore", only: Iterable[str] | None = None
) -> AbstractContextManager[None]:
    """Fails, warns of, or ignores an op of this thread's that gives such a number."""
    actions = choose("nan", nan, ACTIONS), choose("infinity", infinity, ACTIONS)
    names = encode_only(only)
    return attached(lambda _, scope: _core.attach_numerics(scope, names, *actions))
