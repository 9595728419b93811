"""TensorFlow's run of a model, as a recording of the kind that `tenon serve` makes."""

import functools
import json
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.saved_model import loader_impl

from . import _core
from ._context import Options, context_for
from ._recording import LEVELS
from ._tensorflow_steps import Stepper
from ._values import NUMBERS, Error

_PLAIN = ("int", "float", "bool", "string")


def _attrs_of(op: Any) -> dict[str, Any]:
    """Those that a binding matches, or a prototype can read."""
    if op.type.startswith("HostCall"):
        values = map(json.loads, op.get_attr("attr_values"))
        given = {name.decode(): value for name, value in zip(op.get_attr("attr_names"), values)}
        return given | {"_host_name": op.get_attr("host_name")}
    plain = [declared.name for declared in op.op_def.attr if declared.type.removeprefix("list(").rstrip(")") in _PLAIN]
    return {name: op.get_attr(name) for name in plain if name in op.node_def.attr}


def _report(recorder: Any, name: str, op_type: str, op: Any, reads: Sequence[str], results: Sequence[Any]) -> None:
    attrs = ({} if op is None else _attrs_of(op)) | {"_reads": list(reads)}
    op_type = "HostCall" if op_type == "HostCallStateless" else op_type
    for slot, tensor in enumerate(results):
        if tensor.dtype.name in (*NUMBERS, "string", "bfloat16"):
            value = np.asarray(tensor.numpy(), object) if tensor.dtype == tf.string else tensor.numpy()
            _core.report_value(recorder, op_type, name, attrs, slot, value)


def _require_keys(inputs: Mapping[str, Any], keys: Sequence[str]) -> None:
    if set(inputs) != set(keys):
        raise Error(f"the inputs are {sorted(keys)}, but {sorted(inputs)} are given")


def _to_tensor(key: str, value: Any, spec: Any) -> Any:
    try:
        tensor = tf.convert_to_tensor(value, spec.dtype)
        spec.shape.assert_is_compatible_with(tensor.shape)
    except (TypeError, ValueError) as error:
        raise Error(f"input '{key}': {error}") from None
    return tensor


def _open_saved(folder: str, key: str | None, inputs: Mapping[str, Any]) -> tuple[Any, Any, list[Any], str]:
    """The loaded model, its signature, the arguments, and what Tenon puts before the names of its nodes."""
    loaded = tf.saved_model.load(folder, tags=["serve"])
    keys = list(loaded.signatures)
    key = key or (keys[0] if len(keys) == 1 else "serving_default")
    if key not in keys:
        raise Error(f"the model has no signature '{key}'; it has {keys}", "not found")
    function = loaded.signatures[key]
    _require_keys(inputs, function._arg_keywords)
    arguments = [_to_tensor(name, inputs[name], spec) for name, spec in zip(function._arg_keywords, function.inputs)]
    graph = next(g for g in loader_impl.parse_saved_model(folder).meta_graphs if "serve" in g.meta_info_def.tags)
    if not graph.HasField("object_graph_def"):  # the first generation has its nodes at the top
        return loaded, function, arguments, ""
    some_output = next(iter(graph.signature_def[key].outputs.values()))
    return loaded, function, arguments, some_output.name.partition(":")[0] + "/"


def _open_function(given: Any, inputs: Mapping[str, Any]) -> tuple[Any, list[Any], str]:
    """Its names are those that it would have as the only signature of a SavedModel, where two calls lead to it."""
    if not isinstance(given, tf.types.experimental.Callable):
        raise TypeError(f"a SavedModel's folder or a tf.function is wanted, not {type(given).__name__}")
    function = given
    if hasattr(given, "get_concrete_function"):
        examples = {} if given.input_signature else {key: tf.convert_to_tensor(x) for key, x in inputs.items()}
        function = given.get_concrete_function(**examples)
    _require_keys(inputs, function._arg_keywords)
    arguments = [_to_tensor(name, inputs[name], spec) for name, spec in zip(function._arg_keywords, function.inputs)]
    call = "StatefulPartitionedCall/" if function.function_def.signature.is_stateful else "PartitionedCall/"
    return function, arguments, call * (1 if function.graph.name.startswith("signature_wrapper") else 2)


def record(
    model: Any,
    inputs: Mapping[str, Any],
    path: str | os.PathLike[str],
    signature: str | None,
    callbacks: Mapping[str, Callable[..., Any]],
) -> dict[str, Any]:
    if not tf.executing_eagerly():
        raise Error("record runs a model, so it cannot be called while one is traced", "failed precondition")
    if isinstance(model, str | os.PathLike):
        _owner_of_variables, function, arguments, prefix = _open_saved(str(Path(model)), signature, inputs)
    else:
        function, arguments, prefix = _open_function(model, inputs)
    recorder = _core.new_recorder(
        context_for(Options()), os.fsencode(path), b"", LEVELS["values"], False, False, False, 0
    )
    stepper = Stepper(functools.partial(_report, recorder), callbacks)
    for target in set(callbacks) - set(stepper.callback_targets(function.graph, prefix) if callbacks else ()):
        raise Error(f"the binding for '{target}' matches no callback", "not found")
    try:
        results = stepper.run(function.graph, prefix, arguments + list(function.captured_inputs))
    finally:
        _core.close_recorder(recorder)
    outputs = function.structured_outputs
    keys = sorted(outputs) if isinstance(outputs, dict) and len(outputs) == len(results) else None
    return {keys[i] if keys else f"output_{i}": value.numpy() for i, value in enumerate(results)}
