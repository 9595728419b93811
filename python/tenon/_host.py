"""C functions as ops."""

import os
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Union

from . import _core, _files
from ._context import Options, context_for
from ._values import Callback, Spec

if TYPE_CHECKING:
    from ._model import Model

Function = Union["Host", "Model", Callable[..., Any]]


class Host(_core.Runner):
    """A C function with its prototype. Call it with its inputs, and with any attrs as keywords."""

    __module__ = "tenon"

    def __init__(self, library: str, prototype: str, callbacks: Mapping[str, Function], options: Options) -> None:
        self.library = library
        self.prototype = prototype
        self._callbacks = dict(callbacks)
        self._options = options
        self._held: list[object] = []
        self._handle = self._open(options, self._held)
        _files.note_library(library)
        super().__init__(self._handle)
        self.name, self.stateless, self.inputs, self.outputs = _core.describe_host(self._handle)

    def _open(self, options: Options, held: list[object]) -> _core.Handle:
        callbacks = [(name, *open_function(given, options, held)) for name, given in self._callbacks.items()]
        return _core.open_host(context_for(options), os.fsencode(self.library), self.prototype, callbacks)

    def infer(self, /, *inputs: Any, **attrs: Any) -> tuple[Spec, ...]:
        """The outputs' types and shapes, as far as they follow from those of `inputs`, which are Specs or values."""
        specs = _core.infer(self._handle, inputs, attrs, len(self.outputs))
        return tuple(spec._replace(name=own.name) for spec, own in zip(specs, self.outputs))

    def __reduce__(self) -> tuple[Any, ...]:
        state = (self.library, _files.read_library(self.library), self.prototype, self._callbacks, self._options)
        return _files.blank, (Host,), state

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        library, code, *rest = state
        Host.__init__(self, _files.restore_library(library, code), *rest)

    def __repr__(self) -> str:
        return f"tenon.host({self.library!r}, {self.prototype!r})"


def open_function(function: Function, options: Options, held: list[object]) -> tuple[_core.Handle, bool]:
    """A host or graph in the context of those options, and whether it is a graph. It works while `held` is kept."""
    from ._model import Model

    if isinstance(function, Host):
        held.append(function)
        return function._handle if function._options == options else function._open(options, held), False
    if isinstance(function, Model):
        graph = function._as_callback(options)
        held.append(graph)
        return graph.handle, True
    callback = Callback(function)
    held.append(callback)
    return _core.wrap_callable(context_for(options), f"python_{callback.name}", callback.number), False


def host(
    library: str | os.PathLike[str],
    prototype: str,
    *,
    callbacks: Mapping[str, Function] | None = None,
    threads: int = 1,
    check_hosts: bool = False,
) -> Host:
    """Finds the function that `prototype` declares in `library`: a path, or a name for the dynamic loader."""
    name = os.fspath(library)
    if "/" in name or not isinstance(library, str):
        name = os.path.abspath(name)
    return Host(name, prototype, callbacks or {}, Options(threads, check_hosts))
