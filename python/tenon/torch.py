"""Hosts as PyTorch ops, which torch.onnx.export writes as nodes that Tenon binds by name; see docs/training.md."""

import ctypes
import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from . import Error, Host, Spec, _frameworks
from ._frameworks import Attrs

__all__ = ["bind", "call"]

_ONNX_TYPE = "tenon::HostCall"
# Sizes that stand for a symbolic one. An output's extent is an input's if it follows that through both.
_PROBES = (2, 1_000_003)

_bound: dict[str, list[Host]] = {}


def bind(host: Host, name: str | None = None) -> None:
    """Gives a host to the calls with that name in programs that torch.export.load has read from another process."""
    _bound.setdefault(_frameworks.claim(host, name), []).insert(0, host)


def call(
    host: Host, *inputs: Any, attrs: Attrs | None = None, gradient: Host | None = None, name: str | None = None
) -> Any:
    """Calls a host on tensors. Several outputs are a tuple."""
    # torch.compile guards on each id, so code that it made for one host never runs for another.
    site, is_stateless, types = _prepare(id(host), None if gradient is None else id(gradient), name)
    if len(inputs) != len(types):
        raise Error(f"the host takes {len(types)} inputs, not {len(inputs)}")
    tensors = [
        x if isinstance(x, torch.Tensor) else torch.as_tensor(x, dtype=getattr(torch, dtype))
        for x, dtype in zip(inputs, types)
    ]
    text = _attrs_text(attrs) if attrs else "{}"
    if not torch.onnx.is_in_onnx_export():
        outputs = (_stateless_op if is_stateless else _stateful_op)(tensors, site, text)
    elif torch.jit.is_tracing():
        outputs = _TracedCall.apply(site, text, *tensors)
    else:
        outputs = _export(tensors, site, text)
    return outputs[0] if len(outputs) == 1 else tuple(outputs)


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _prepare(host_id: int, gradient_id: int | None, name: str | None) -> tuple[str, bool, tuple[str, ...]]:
    """Takes ids, of objects that the caller holds, since torch.compile passes only constants to such a function."""
    host = ctypes.cast(host_id, ctypes.py_object).value
    _frameworks.require_callable(host, "PyTorch", lacking=("resource", "string"))
    is_exported = torch.onnx.is_in_onnx_export() or torch.compiler.is_exporting()
    site = {"host": _describe(host, name, is_exported)}
    if gradient_id is not None:
        gradient = ctypes.cast(gradient_id, ctypes.py_object).value
        _frameworks.require_callable(gradient, "PyTorch", lacking=("resource", "string"))
        _frameworks.is_derivative(host, gradient)
        site["gradient"] = _describe(gradient, None, False)
    return json.dumps(site), host.stateless, tuple(spec.dtype for spec in host.inputs)


def _describe(host: Host, name: str | None, is_exported: bool) -> list[Any]:
    name = _frameworks.claim(host, name) if is_exported else name or host.name
    return [_frameworks.key_of(host), name, host.prototype]


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _attrs_text(attrs: Attrs) -> str:
    return json.dumps(_frameworks.plain_attrs(attrs))


def _find(site: str, role: str = "host") -> Host:
    key, name, prototype = json.loads(site)[role]
    if own := _frameworks.host_of(key):
        return own
    for host in _bound.get(name, []):
        if host.prototype == prototype:
            return host
    raise Error(f"no host with the prototype '{prototype}' is bound to '{name}'; call tenon.torch.bind(host)")


def _run(inputs: Sequence[torch.Tensor], site: str, attrs: str) -> list[torch.Tensor]:
    host = _find(site)
    result = host(*(x.numpy(force=True) for x in inputs), **json.loads(attrs))
    results = [result] if len(host.outputs) == 1 else result or []
    return [torch.as_tensor(np.asarray(result), device=inputs[0].device if inputs else None) for result in results]


def _infer(inputs: Sequence[torch.Tensor], site: str, attrs: str) -> list[tuple[Any, list[Any]]]:
    """Each output's type and extents: a number, an input's symbolic size, or None where only a run tells."""
    host, values = _find(site), json.loads(attrs)
    symbols = {str(size): size for x in inputs for size in x.shape if not isinstance(size, int)}

    def infer_with(sizes: dict[str, int]) -> tuple[Spec, ...]:
        shapes = [tuple(size if isinstance(size, int) else sizes.get(str(size)) for size in x.shape) for x in inputs]
        types = [str(x.dtype).removeprefix("torch.") for x in inputs]
        return host.infer(*(Spec("", dtype, shape) for dtype, shape in zip(types, shapes)), **values)

    outputs = [(getattr(torch, spec.dtype), list(spec.shape or ())) for spec in infer_with({})]
    for text, symbol in symbols.items():
        try:
            probed = [infer_with({text: probe}) for probe in _PROBES]
        except Error:
            continue  # another input fixes this size
        for index, (_, shape) in enumerate(outputs):
            for axis, size in enumerate(shape):
                if size is None and tuple((specs[index].shape or ())[axis] for specs in probed) == _PROBES:
                    shape[axis] = symbol
    return outputs


def _run_fake(inputs: Sequence[torch.Tensor], site: str, attrs: str) -> list[torch.Tensor]:
    device = inputs[0].device if inputs else None
    outputs = []
    for dtype, shape in _infer(inputs, site, attrs):
        sizes = [torch.library.get_ctx().new_dynamic_size() if size is None else size for size in shape]
        outputs.append(torch.empty(sizes, dtype=dtype, device=device))
    return outputs


def _keep_inputs(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
    tensors, ctx.site, ctx.attrs = inputs
    ctx.save_for_backward(*tensors)


def _backward(ctx: Any, upstream: list[Any]) -> tuple[list[Any], None, None]:
    site = json.loads(ctx.site)
    if "gradient" not in site:
        raise Error(f"'{site['host'][1]}' has no gradient; give one to tenon.torch.call, or detach its inputs")
    gradient, inputs = _find(ctx.site, "gradient"), list(ctx.saved_tensors)
    op = _stateless_op if gradient.stateless else _stateful_op
    parts = _frameworks.differentiate(
        _find(ctx.site),
        gradient,
        inputs,
        upstream,
        lambda arguments: op(arguments, json.dumps({"host": site["gradient"]}), ctx.attrs),
        lambda part, like: part.to(like.dtype),
    )
    fitted = [
        None if part is None or not x.is_floating_point() else part.sum_to_size(x.shape).to(x.dtype)
        for part, x in zip(parts, inputs)
    ]
    return fitted, None, None


def _define(name: str) -> Any:
    schema = "(Tensor[] inputs, str site, str attrs) -> Tensor[]"
    op = torch.library.custom_op(name, _run, mutates_args=(), schema=schema)
    op.register_fake(_run_fake)
    op.register_autograd(_backward, setup_context=_keep_inputs)
    return op


_stateless_op = _define("tenon::call")
_stateful_op = _define("tenon::call_stateful")
# Without this, a compiled graph may drop, merge or reorder calls.
torch.library._register_effectful_op("tenon::call_stateful", torch.library.EffectType.ORDERED)


def _onnx_attrs(site: str, attrs: str) -> dict[str, Any]:
    _, name, prototype = json.loads(site)["host"]
    values: dict[str, Any] = json.loads(attrs)
    if "name" in values or "prototype" in values:
        raise Error("the attrs 'name' and 'prototype' are taken in an ONNX file")
    return values | {"name": name, "prototype": prototype}


def _unknown_size() -> Any:
    """The exporter takes only sizes that some op makes. Nothing reads this one's values, so it is left out."""
    return torch.empty(2**31 - 1, dtype=torch.bool).nonzero().shape[0]


def _export(inputs: Sequence[torch.Tensor], site: str, attrs: str) -> Any:
    outputs = _infer(inputs, site, attrs)
    shapes = [[_unknown_size() if size is None else size for size in shape] for _, shape in outputs]
    types = [dtype for dtype, _ in outputs]
    return torch.onnx.ops.symbolic_multi_out(
        _ONNX_TYPE, inputs, _onnx_attrs(site, attrs), dtypes=types, shapes=shapes, version=1
    )


class _TracedCall(torch.autograd.Function):  # type: ignore[misc]
    """For the exporter that traces, which is that of dynamo=False."""

    @staticmethod
    def forward(ctx: Any, site: str, attrs: str, *inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return tuple(_run(inputs, site, attrs))

    @staticmethod
    def symbolic(graph: Any, site: str, attrs: str, *inputs: Any) -> Any:
        suffixes = {"b": "i", "i": "i", "f": "f", "U": "s"}
        plain = _onnx_attrs(site, attrs)
        typed = {f"{name}_{suffixes[np.asarray(value).dtype.kind]}": value for name, value in plain.items()}
        return graph.op(_ONNX_TYPE, *inputs, outputs=len(_find(site).outputs), **typed)
