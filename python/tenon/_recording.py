"""Writing, reading and replaying recordings."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from . import _core
from ._context import Options, context_for
from ._model import Model
from ._values import Error, Event, choose
from ._watch import attached, encode_only, own_watching

LEVELS = {"values": 0, "health": 1, "structure": 2}


@contextmanager
def record(
    path: str | os.PathLike[str],
    *,
    level: str = "values",
    only: Iterable[str] | None = None,
    as_planned: bool = False,
    times: bool = False,
    max_bytes: int | None = None,
    keep_last: bool = False,
) -> Iterator[None]:
    """Records the ops that this thread runs."""
    if max_bytes is not None and max_bytes < 1:
        raise Error(f"max_bytes must be 4096 or more, and is {max_bytes}")
    file = os.fsencode(os.path.abspath(path))
    settings = encode_only(only), choose("the level", level, LEVELS), as_planned, times, keep_last, max_bytes or 0
    # Made now, so that a bad path fails here. It touches no file before its first op, and may give way until then.
    recorder = _core.new_recorder(context_for(Options()), file, *settings)
    is_attached = False

    def attach(context: int, scope: object) -> _core.Handle:
        nonlocal recorder, is_attached
        if context != recorder.context:
            if is_attached:
                raise Error(
                    "all hosts and models that are called in one recording must have the same threads=, check_hosts= "
                    "and limits",
                    "failed precondition",
                )
            recorder = _core.new_recorder(context, file, *settings)
        is_attached = True
        return _core.attach_recorder(scope, recorder)

    try:
        with attached(attach):
            yield
    finally:
        _core.close_recorder(recorder)


class Recording:
    """A recording's ops as events, in the order in which they ended. They are read one at a time."""

    __module__ = "tenon"

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = os.path.abspath(path)
        self._unread: list[_core.Handle] = []
        handle, self._count, level, self.is_complete, self.error = self._open()
        self._unread.append(handle)
        self.level = list(LEVELS)[level]

    def _open(self) -> tuple[_core.Handle, int, int, bool, str]:
        return _core.open_recording(context_for(Options()), os.fsencode(self.path))

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Event]:
        handle = self._unread.pop() if self._unread else self._open()[0]
        while (event := _core.next_op(handle)) is not None:
            yield event


@contextmanager
def replay(path: str | os.PathLike[str], model: Model, *, tolerance: float = 0) -> Iterator[Model]:
    """Gives a copy of `model` whose host calls, on this thread, get their recorded outputs. Nothing need be bound."""
    copy = model._reload(model._options)
    own_context = copy._handle.context
    recording = _core.open_recording(own_context, os.fsencode(path))[0]

    def attach(context: int, scope: object) -> _core.Handle | None:
        return _core.attach_replay(scope, recording, copy._handle, tolerance) if context == own_context else None

    with attached(attach):
        # Attaching binds the host nodes, so it cannot wait for the first run.
        with own_watching() as watching:
            watching.scope(own_context)
        yield copy
