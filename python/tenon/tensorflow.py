"""Hosts as TensorFlow ops, and TensorFlow as the reference for a port; see docs/training.md."""

import ctypes
import functools
import json
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from . import Error, Host, Spec, _frameworks
from ._frameworks import Attrs

__all__ = ["OP_LIBRARY", "bind", "call", "record"]

OP_LIBRARY = str(Path(__file__).with_name("libtenon_tensorflow.so"))

_ops = tf.load_op_library(OP_LIBRARY)
_bind = ctypes.CDLL(OP_LIBRARY).tenon_op_bind
_bind.argtypes = [ctypes.c_int64, ctypes.c_char_p, ctypes.c_void_p, ctypes.c_void_p]
_bind.restype = ctypes.c_bool
tf.no_gradient("HostCall")
tf.no_gradient("HostCallStateless")


def _hand_over(host: Host, key: int, name: str) -> None:
    if not _bind(key, name.encode(), host._handle.context, host._handle.address):
        raise MemoryError


def bind(host: Host, name: str | None = None) -> None:
    """Gives a host to the calls with that name, by default its own, in models that another process saved."""
    _prepare(host)
    _hand_over(host, 0, _frameworks.claim(host, name))


@functools.cache
def _prepare(host: Host) -> tuple[int, list[Any], list[Any]]:
    """A host's key, and the types of its inputs and outputs."""
    _frameworks.require_callable(host, "TensorFlow", lacking=("resource",))
    key = _frameworks.key_of(host)
    _hand_over(host, key, "")
    inputs, outputs = ([tf.as_dtype(s.dtype) for s in specs] for specs in (host.inputs, host.outputs))
    return key, inputs, outputs


def _pack(attrs: Attrs) -> dict[str, list[Any]]:
    plain = _frameworks.plain_attrs(attrs)
    kinds = {"b": tf.bool, "i": tf.int64, "f": tf.float64, "U": tf.string}
    return {
        "attr_names": list(plain),
        "attr_types": [kinds[np.asarray(value).dtype.kind] for value in plain.values()],
        "attr_values": [json.dumps(value, ensure_ascii=False) for value in plain.values()],
    }


def _issue(host: Host, inputs: Sequence[Any], attrs: Attrs, name: str | None) -> list[Any]:
    key, _, types = _prepare(host)
    op = _ops.host_call_stateless if host.stateless else _ops.host_call
    fixed = {"Tout": types, "prototype": host.prototype, "host_key": key, **(_pack(attrs) if attrs else {})}
    if tf.executing_eagerly():
        return list(op(inputs, host_name=name or host.name, **fixed) or [])
    specs = host.infer(
        *(Spec("", x.dtype.name, None if x.shape.rank is None else tuple(x.shape)) for x in inputs), **attrs
    )
    name = _frameworks.claim(host, name)
    made = op(inputs, host_name=name, name=name.lstrip("_") or None, **fixed)  # no node's name starts with '_'
    outputs = list(made) if types else []
    for output, spec in zip(outputs, specs):
        output.set_shape(spec.shape)
    return outputs


def _fit(part: Any, x: Any) -> Any:
    """Sums a gradient over the dimensions along which its input was broadcast."""
    if part is None or not x.dtype.is_floating:
        return None
    axes = tf.raw_ops.BroadcastGradientArgs(s0=tf.shape(x), s1=tf.shape(part))[0]
    return tf.ensure_shape(tf.cast(tf.reshape(tf.reduce_sum(part, axes), tf.shape(x)), x.dtype), x.shape)


def _issue_with_gradient(host: Host, gradient: Host, inputs: list[Any], attrs: Attrs, name: str | None) -> list[Any]:
    _prepare(gradient)
    _frameworks.is_derivative(host, gradient)

    def forward(*tensors: Any) -> tuple[list[Any], Callable[..., list[Any]]]:
        def backward(*upstream: Any) -> list[Any]:
            dense = [None if dy is None else tf.convert_to_tensor(dy) for dy in upstream]
            parts = _frameworks.differentiate(
                host,
                gradient,
                tensors,
                dense,
                lambda arguments: _issue(gradient, arguments, attrs, None),
                lambda part, like: tf.cast(part, like.dtype),
            )
            return [_fit(part, x) for part, x in zip(parts, tensors)]

        return _issue(host, tensors, attrs, name), backward

    return list(tf.custom_gradient(forward)(*inputs))


def _to_tensor(value: Any, dtype: Any) -> Any:
    """Only plain Python values take the prototype's type."""
    if isinstance(value, tf.Tensor):
        return value
    return tf.convert_to_tensor(value, None if hasattr(value, "dtype") else dtype)


@tf.autograph.experimental.do_not_convert  # type: ignore[untyped-decorator]
def call(
    host: Host, *inputs: Any, attrs: Attrs | None = None, gradient: Host | None = None, name: str | None = None
) -> Any:
    """Calls a host on tensors, in place of tf.numpy_function. Several outputs are a tuple."""
    types = _prepare(host)[1]
    if len(inputs) != len(types):
        raise Error(f"{host.name} takes {len(types)} inputs, not {len(inputs)}")
    tensors = list(map(_to_tensor, inputs, types))
    if gradient is None:
        outputs = _issue(host, tensors, attrs or {}, name)
    else:
        outputs = _issue_with_gradient(host, gradient, tensors, attrs or {}, name)
    return outputs[0] if len(outputs) == 1 else tuple(outputs)


def record(
    model: str | os.PathLike[str] | Callable[..., Any],
    inputs: Mapping[str, Any],
    path: str | os.PathLike[str],
    *,
    signature: str | None = None,
    bind: Mapping[str, Callable[..., Any]] | None = None,
) -> dict[str, NDArray[np.generic]]:
    """Runs a SavedModel's folder or a tf.function in TensorFlow, writes a recording, and returns the outputs.

    `bind` gives Python functions to the callbacks of a model that another process saved, by name or token.
    """
    from . import _tensorflow_record

    return _tensorflow_record.record(model, inputs, path, signature, bind or {})
