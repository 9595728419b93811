"""Models of TensorFlow and ONNX."""

import functools
import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from . import _core
from ._context import Options, context_for
from ._host import Host, open_function
from ._values import Error, Spec

MOST_GRAPHS = 64
Bindings = Mapping[str, Host | Callable[..., Any]]


class Signature(NamedTuple):
    inputs: tuple[Spec, ...]
    outputs: tuple[Spec, ...]


class Site(NamedTuple):
    """A node that needs a binding. Its name, token or op type is a key for `bind`."""

    name: str
    op_type: str
    token: str
    prototype: str


class Graph(_core.Runner):
    def __init__(self, held: list[object], handle: _core.Handle, inputs: list[Spec], outputs: list[Spec]) -> None:
        super().__init__(handle, True)
        self.held = held
        self.handle = handle
        self.inputs = inputs
        self.output_names = [spec.name for spec in outputs]


class Model:
    """What `load` returns. Any number of threads may run it at once."""

    __module__ = "tenon"

    def __init__(self, source: str | bytes, bindings: Bindings, options: Options) -> None:
        self._source = source
        self._bindings = dict(bindings)
        self._options = options
        self._held: list[object] = []
        self._graphs: dict[tuple[Any, ...], Graph] = {}
        self._handle = _core.load_model(context_for(options), os.fsencode(source), isinstance(source, str))
        for target, function in self._bindings.items():
            if isinstance(function, Model):
                raise TypeError(f"'{target}' takes a host or a callable; call the model's run() from one")
            _core.bind(self._handle, target, open_function(function, options, self._held)[0])

    @functools.cached_property
    def signatures(self) -> dict[str, Signature]:
        """By key; that is "" for a model that has none."""
        entries = _core.describe_model(self._handle)[1]
        return {key: Signature(tuple(inputs), tuple(outputs)) for key, inputs, outputs in entries}

    @functools.cached_property
    def sites(self) -> tuple[Site, ...]:
        """The nodes that need a binding, whether they have one or not."""
        return tuple(Site(*site) for site in _core.describe_model(self._handle)[2])

    def run(
        self,
        inputs: Mapping[str, Any],
        *,
        signature: str | None = None,
        outputs: Iterable[str] | None = None,
        timeout: float | None = None,
    ) -> dict[str, Any]:
        """Feeds and fetches by name: the keys of the signature, or any tensors of the graph."""
        if outputs is not None:
            outputs = (outputs,) if isinstance(outputs, str) else tuple(outputs)
        try:
            values = inputs.values()
        except AttributeError:
            raise TypeError(f"the inputs are a dict by name, not {type(inputs).__name__}") from None
        key = (signature, outputs, *inputs)
        graph = self._graphs.get(key)
        if graph is None:
            graph = self._graph(signature, inputs, outputs or ())
            self._check_fed(graph, inputs)
            if len(self._graphs) >= MOST_GRAPHS:
                self._graphs.clear()
            self._graphs[key] = graph
        if timeout is None:
            return dict(zip(graph.output_names, graph(*values)))
        if not timeout > 0:
            raise Error(f"the timeout must be more than 0 seconds, and is {timeout}")
        return dict(zip(graph.output_names, graph._call_within(timeout, tuple(values))))

    def _graph(
        self, signature: str | None, inputs: Mapping[str, Any], outputs: tuple[str, ...], allow_unbound: bool = False
    ) -> Graph:
        def query(examples: tuple[Any, ...]) -> Graph:
            made = _core.model_graph(self._handle, signature or None, tuple(inputs), outputs, examples, allow_unbound)
            return Graph(self._held, *made)

        try:
            return query(())
        except Error as error:
            first = error
        # Where the file tells no type for a fed tensor, its value does.
        try:
            return query(tuple(inputs.values()))
        except Error:
            raise first from None

    @staticmethod
    def _check_fed(graph: Graph, inputs: Mapping[str, Any]) -> None:
        missing = [f"'{spec.name}' ({spec.dtype} {spec.shape})" for spec in graph.inputs[len(inputs) :]]
        if missing:
            raise Error(f"no value is given for {', '.join(missing)}")

    def _as_callback(self, options: Options) -> Graph:
        model = self if options == self._options else Model(self._source, self._bindings, options)
        return model._graph(None, {}, ())


def load(
    source: str | os.PathLike[str] | bytes,
    *,
    bind: Bindings | None = None,
    threads: int = 1,
    check_hosts: bool = False,
    max_bytes: int | None = None,
    max_nodes: int | None = None,
) -> Model:
    """Loads a SavedModel, a GraphDef or an ONNX model, from a path or from a file's bytes."""
    source = bytes(source) if isinstance(source, bytes | bytearray | memoryview) else os.path.abspath(source)
    return Model(source, bind or {}, Options(threads, check_hosts, max_bytes, max_nodes))
