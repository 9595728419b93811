"""What the ops for TensorFlow and PyTorch share: keys, names, attrs and the rule for gradients."""

import secrets
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ._host import Host
from ._values import Error, Spec, to_attrs

Attrs = Mapping[str, Any]

# A graph may outlive any object that Python can watch, so these only grow.
_keys: dict[Host, int] = {}
_hosts: dict[int, Host] = {}
_owners: dict[str, Host] = {}


def key_of(host: Host) -> int:
    """What a node knows its host by in this process. It is random, so that it means nothing in any other."""
    if host not in _keys:
        key = secrets.randbits(62) + 1
        _hosts[key] = host
        _keys.setdefault(host, key)
    return _keys[host]


def host_of(key: int) -> Host | None:
    return _hosts.get(key)


def claim(host: Host, name: str | None) -> str:
    """The name for a file. Two functions never get one, since a binding would give both calls the same."""
    name = host.name if name is None else name
    if not (name.isascii() and name.isidentifier()):
        raise Error(f"the name {name!r} is not one that a C function could have")
    owner = _owners.setdefault(name, host)
    if (owner.library, owner.name, owner._callbacks) != (host.library, host.name, host._callbacks):
        other = " with other callbacks" if (owner.library, owner.name) == (host.library, host.name) else ""
        raise Error(
            f"the name '{name}' already stands for {owner!r}{other}; give {host!r} another with name=", "already exists"
        )
    return name


def require_callable(host: Host, framework: str, lacking: Sequence[str]) -> None:
    if not isinstance(host, Host):
        raise TypeError(f"a host from tenon.host() is wanted, not {type(host).__name__}")
    if "(" not in host.prototype:
        raise Error(f"{host.name} is a bare kernel; {framework} needs a prototype for its types", "unsupported")
    for spec in (*host.inputs, *host.outputs):
        if spec.dtype in lacking:
            raise Error(f"'{spec.name}' of {host.name} is a {spec.dtype}, which {framework} cannot pass", "unsupported")


def plain_attrs(attrs: Attrs) -> dict[str, Any]:
    """As numbers, bools, str and lists of those."""
    plain = {}
    for is_type, (name, value) in to_attrs(attrs):
        if is_type or name.startswith("_"):
            raise Error(f"attr '{name}' is a type, or its name starts with '_'")
        array = np.asarray(value)
        plain[name] = (np.char.decode(array) if array.dtype.kind == "S" else array).tolist()
    return plain


def _floats(specs: Sequence[Spec]) -> list[int]:
    return [index for index, spec in enumerate(specs) if spec.dtype.startswith("float")]


def is_derivative(host: Host, gradient: Host) -> bool:
    """Whether `gradient` gives the derivatives of a function of single numbers. Fails if it fits in neither way."""
    inputs, wanted = len(host.inputs), len(_floats(host.inputs))
    if any(spec.dtype.startswith("complex") for spec in (*host.inputs, *host.outputs)):
        raise Error(f"{host.name} has complex values, for which a gradient cannot be given", "unsupported")
    is_scalar = len(host.outputs) == 1 and all(spec.shape == () for spec in (*host.inputs, *host.outputs))
    takes = inputs + len(_floats(host.outputs))
    if len(gradient.outputs) == wanted and takes > inputs:
        if len(gradient.inputs) == takes or (is_scalar and len(gradient.inputs) == inputs):
            return len(gradient.inputs) == inputs
    raise Error(
        f"a gradient of {host.name} takes its inputs and then one for each float output ({takes} in all), and gives "
        f"one for each float input ({wanted}); {gradient.name} takes {len(gradient.inputs)} "
        f"and gives {len(gradient.outputs)}"
    )


def differentiate(
    host: Host,
    gradient: Host,
    inputs: Sequence[Any],
    upstream: Sequence[Any],
    call_gradient: Callable[[list[Any]], Sequence[Any]],
    cast_like: Callable[[Any, Any], Any],
) -> list[Any]:
    """The gradient for each input, over the whole batch, or None."""
    if is_derivative(host, gradient):
        parts = [cast_like(part, upstream[0]) * upstream[0] for part in call_gradient(list(inputs))]
    else:
        parts = list(call_gradient([*inputs, *(upstream[index] for index in _floats(host.outputs))]))
    by_input = dict(zip(_floats(host.inputs), parts))
    return [by_input.get(index) for index in range(len(inputs))]
