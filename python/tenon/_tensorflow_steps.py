"""Runs a TensorFlow graph one op at a time, on TensorFlow's own kernels, under the names that Tenon gives its nodes."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.eager import context, execute
from tensorflow.python.ops import control_flow_util_v2

from ._values import Error

_CALLS = ("PartitionedCall", "StatefulPartitionedCall")
_IFS = ("If", "StatelessIf")
_CASES = ("Case", "StatelessCase")
_LOOPS = ("While", "StatelessWhile")
_CALLBACKS = ("PyFunc", "PyFuncStateless", "EagerPyFunc")


# Is told of each op that has run: its name, its type, the op unless it is an argument, what it read, and its results.
Observer = Callable[[str, str, Any, Sequence[str], Sequence[Any]], None]


def _needed_ops(graph: Any) -> list[Any]:
    """In the order of their making, which is one in which they can run."""
    needed = set()
    waiting = [tensor.op for tensor in graph.outputs] + list(graph.control_outputs)
    while waiting:
        op = waiting.pop()
        if op not in needed:
            needed.add(op)
            waiting += [tensor.op for tensor in op.inputs] + list(op.control_inputs)
    return [op for op in graph.get_operations() if op in needed]


def _is_true(predicate: Any) -> bool:
    value = predicate.numpy()
    return bool(np.size(value) if np.ndim(value) else value)


def _eager_attr(kind: str, value: Any) -> Any:
    if kind.startswith("list("):
        return [_eager_attr(kind[len("list(") : -1], item) for item in value]
    if kind == "shape":
        return execute.make_shape(value, kind)
    return value.name if kind == "func" else value


def _run_kernel(op: Any, inputs: list[Any]) -> Sequence[Any]:
    if op.type == "Const":
        return [tf.constant(tf.make_ndarray(op.get_attr("value")), op.outputs[0].dtype)]
    attrs: list[Any] = []
    for declared in op.op_def.attr:
        if declared.name in op.node_def.attr:
            attrs += [declared.name, _eager_attr(declared.type, op.get_attr(declared.name))]
    return execute.execute(op.type.encode(), len(op.outputs), inputs, tuple(attrs), context.context()) or []


def _run_callback(op: Any, callback: Callable[..., Any], inputs: list[Any]) -> Sequence[Any]:
    run = tf.py_function if op.type == "EagerPyFunc" else tf.numpy_function
    results = tf.nest.flatten(run(callback, inputs, op.get_attr("Tout")))
    return [tf.convert_to_tensor(result, output.dtype) for result, output in zip(results, op.outputs)]


def _targets(op: Any, name: str) -> list[str]:
    """What binds a callback, in Tenon's order: its name, the ends of that, its token, and its type."""
    parts = name.split("/")
    return [*("/".join(parts[start:]) for start in range(len(parts))), op.get_attr("token").decode(), op.type, "PyFunc"]


class Stepper:
    def __init__(self, observe: Observer, callbacks: Mapping[str, Callable[..., Any]]) -> None:
        self._observe = observe
        self._callbacks = callbacks
        self._bodies: dict[str, Any] = {}
        self._orders: dict[Any, list[Any]] = {}

    def run(self, graph: Any, prefix: str, arguments: Sequence[Any]) -> list[Any]:
        # An argument is noted under its own name: in a loop, the node that made it may run again before it is read.
        values = {}
        for placeholder, tensor in zip(graph.inputs, arguments, strict=True):
            values[placeholder.name] = tensor
            self._observe(prefix + placeholder.op.name, "Placeholder", None, [], [tensor])
        if graph not in self._orders:
            self._orders[graph] = _needed_ops(graph)
        for op in self._orders[graph]:
            if op.outputs and op.outputs[0].name in values:
                continue
            name = prefix + op.name
            inputs = [values[tensor.name] for tensor in op.inputs]
            try:
                results = self._run_op(op, name, inputs)
            except tf.errors.OpError as error:
                if not self._bodies_of(op):
                    error.add_note(f"in the node '{name}' ({op.type})")
                raise
            self._observe(name, op.type, op, [prefix + tensor.name for tensor in op.inputs], results)
            for output, tensor in zip(op.outputs, results, strict=True):
                values[output.name] = tensor
        return [values[tensor.name] for tensor in graph.outputs]

    def callback_targets(self, graph: Any, prefix: str) -> Iterator[str]:
        """All that a binding may name."""
        for op in graph.get_operations():
            if op.type in _CALLBACKS:
                yield from _targets(op, prefix + op.name)
            for label, body in self._bodies_of(op).items():
                yield from self.callback_targets(body, f"{prefix}{op.name}/{label}")

    def _bodies_of(self, op: Any) -> dict[str, Any]:
        """By what each adds to the names inside it."""
        functions = {}
        if op.type in _CALLS:
            functions = {"": op.get_attr("f")}
        elif op.type in _IFS:
            functions = {f"{side}/": op.get_attr(f"{side}_branch") for side in ("then", "else")}
        elif op.type in _LOOPS:
            functions = {f"{part}/": op.get_attr(part) for part in ("cond", "body")}
        elif op.type in _CASES:
            functions = {f"branch{index}/": function for index, function in enumerate(op.get_attr("branches"))}
        for function in functions.values():
            if function.name not in self._bodies:
                self._bodies[function.name] = control_flow_util_v2.get_func_graph(op, None, function.name)
        return {label: self._bodies[function.name] for label, function in functions.items()}

    def _run_op(self, op: Any, name: str, inputs: list[Any]) -> Sequence[Any]:
        bodies = self._bodies_of(op)

        def call(label: str, arguments: Sequence[Any]) -> list[Any]:
            return self.run(bodies[label], f"{name}/{label}", arguments)

        if op.type in _CALLS:
            return call("", inputs)
        if op.type in _IFS:
            return call("then/" if _is_true(inputs[0]) else "else/", inputs[1:])
        if op.type in _CASES:
            index = int(inputs[0]) if 0 <= int(inputs[0]) < len(bodies) else len(bodies) - 1
            return call(f"branch{index}/", inputs[1:])
        if op.type in _LOOPS:
            while _is_true(call("cond/", inputs)[0]):
                inputs = call("body/", inputs)
            return inputs
        if op.type in ("Switch", "Merge", "Enter", "Variable", "VariableV2"):
            raise Error(
                f"node '{name}' ({op.type}) runs only in a session; record it with 'tenon serve'", "unsupported"
            )
        for target in _targets(op, name) if op.type in _CALLBACKS else []:
            if target in self._callbacks:
                return _run_callback(op, self._callbacks[target], inputs)
        return _run_kernel(op, inputs)
