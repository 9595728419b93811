"""Models of TensorFlow and ONNX."""

import copy
import functools
import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from . import _core, _files
from ._context import Options, context_for
from ._host import Host, open_function
from ._values import Error, Spec, as_names, choose

MOST_GRAPHS = 64
PRECISIONS = {"fp32": 0, "fp16": 1, "bf16": 2, "int8": 3}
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


class Engine(NamedTuple):
    """What `convert` made of some nodes. The error is the largest on the samples, relative to 1 + |original|."""

    name: str
    nodes: list[str]
    precision: str
    error: float


class Graph(_core.Runner):
    def __init__(self, held: list[object], handle: _core.Handle, inputs: list[Spec], outputs: list[Spec]) -> None:
        super().__init__(handle, tuple(spec.name for spec in inputs), tuple(spec.name for spec in outputs))
        self.held = held
        self.handle = handle
        self.inputs = inputs


class Model:
    """What `load` returns. Any number of threads may run it at once."""

    __module__ = "tenon"

    def __init__(self, source: _files.Source, bindings: Bindings, options: Options) -> None:
        self._source = source
        self._bindings = dict(bindings)
        self._options = options
        self._held: list[object] = []
        self._graphs: dict[tuple[Any, ...], Graph] = {}
        self._latest: dict[str | None, Graph] = {}  # for each signature, with its own outputs
        self._handle = _core.load_model(context_for(options), *source.for_loading())
        for target, function in self._bindings.items():
            if isinstance(function, Model):
                raise TypeError(f"'{target}' takes a host or a callable; call the model's run() from one")
            _core.bind(self._handle, target, open_function(function, options, self._held)[0])

    @functools.cached_property
    def signatures(self) -> dict[str, Signature]:
        """By key; that is "" for a model that has none."""
        entries = _core.describe_model(self._handle)[0]
        return {key: Signature(tuple(inputs), tuple(outputs)) for key, inputs, outputs in entries}

    @functools.cached_property
    def sites(self) -> tuple[Site, ...]:
        """The nodes that need a binding, whether they have one or not."""
        return tuple(Site(*site) for site in _core.describe_model(self._handle)[1])

    def run(
        self,
        inputs: Mapping[str, Any],
        *,
        signature: str | None = None,
        outputs: Iterable[str] | None = None,
        timeout: float | None = None,
    ) -> dict[str, Any]:
        """Feeds and fetches by name: the keys of the signature, or any tensors of the graph."""
        if timeout is not None and not timeout > 0:
            raise Error(f"the timeout must be more than 0 seconds, and is {timeout}")
        if outputs is None and (graph := self._latest.get(signature)) is not None:
            results = graph._run(inputs, timeout)
            if results is not None:
                return results
        if not isinstance(inputs, Mapping):
            raise TypeError(f"the inputs are a dict by name, not {type(inputs).__name__}")
        inputs = dict(inputs)
        graph = self._graph_to_run(signature, inputs, () if outputs is None else as_names(outputs))
        if outputs is None:
            self._latest[signature] = graph
        results = graph._run(inputs, timeout)
        assert results is not None
        return results

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a GraphDef if the path ends in .pb or .pbtxt, else a SavedModel, with the variables as they are."""
        _core.save(self._handle, os.fsencode(path), (), ())

    def convert(
        self,
        path: str | os.PathLike[str],
        *,
        precision: str = "fp32",
        calibration: Iterable[Mapping[str, Any]] = (),
        samples: Iterable[Mapping[str, Any]] = (),
        keep_fp32: Iterable[str] = (),
        signature: str | None = None,
    ) -> list[Engine]:
        """Saves the model with the heavy parts of one signature as engines. INT8 needs batches for `calibration`."""
        keys = [key for key in self.signatures if key]
        if signature is None:
            signature = keys[0] if len(keys) == 1 else "serving_default"
        graphs = {signature: self._graph(signature if keys else None, {}, (), allow_unbound=True)}
        names = [spec.name for spec in graphs[signature].inputs]
        if not os.fspath(path).endswith((".pb", ".pbtxt")):
            graphs |= {key: self._graph(key, {}, (), allow_unbound=True) for key in keys if key != signature}
        calibrating = _in_order(calibration, names)
        if bool(calibrating) != (precision == "int8"):
            raise Error("calibration is for int8 alone" if calibrating else "int8 needs some batches for calibration")
        own, *peers = (graph.handle for graph in graphs.values())
        converted, engines = _core.convert(
            own,
            choose("the precision", precision, PRECISIONS),
            calibrating,
            _in_order(samples, names) or calibrating[:1],
            as_names(keep_fp32),
            tuple(peers),
        )
        _core.save(self._handle, os.fsencode(path), tuple(graphs), (converted, *peers))
        return [Engine(*engine) for engine in engines]

    def __reduce__(self) -> tuple[Any, ...]:
        return _files.blank, (Model,), (self._source.read(), self._bindings, self._options)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        contents, *rest = state
        Model.__init__(self, _files.Source.restore(contents), *rest)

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

    def _graph_to_run(self, signature: str | None, inputs: dict[str, Any], outputs: tuple[str, ...]) -> Graph:
        key = (signature, outputs, frozenset(inputs))
        graph = self._graphs.get(key)
        if graph is None:
            graph = self._graph(signature, inputs, outputs)
            missing = [f"'{spec.name}' ({spec.dtype})" for spec in graph.inputs[len(inputs) :]]
            if missing:
                raise Error(f"no value is given for {', '.join(missing)}")
            if len(self._graphs) >= MOST_GRAPHS:
                self._graphs.clear()
            graph = self._graphs.setdefault(key, graph)
        return graph

    def _reload(self, options: Options) -> "Model":
        self._source.check()
        return Model(self._source, self._bindings, options)

    def _as_callback(self, options: Options) -> Graph:
        model = self if options == self._options else self._reload(options)
        return model._graph(None, {}, ())


def _in_order(batches: Iterable[Mapping[str, Any]], names: list[str]) -> tuple[tuple[Any, ...], ...]:
    ordered = []
    for batch in batches:
        if not isinstance(batch, Mapping) or set(batch) != set(names):
            raise Error(f"each batch must be a dict with the keys {names}")
        # A generator may refill its arrays.
        ordered.append(tuple(copy.copy(batch[name]) for name in names))
    return tuple(ordered)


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
    return Model(_files.Source(source), bind or {}, Options(threads, check_hosts, max_bytes, max_nodes))
