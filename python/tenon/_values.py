"""What the extension leaves to Python: the rarer conversions of values, errors, and finding a callable."""

import _signal  # type: ignore[import-not-found]  # signal.getsignal wraps this, and is ten times as slow
import itertools
import logging
import re
import sys
import threading
import weakref
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy import empty as empty
from numpy import ndarray
from numpy.typing import NDArray

from . import _core

Shape = tuple[int | None, ...] | None
NUMBERS = {
    name: np.dtype(name)
    for name in "bool float16 float32 float64 complex64 complex128 int8 int16 int32 int64".split()
    + "uint8 uint16 uint32 uint64".split()
}


class Error(Exception):
    """A failure in Tenon. `code` is its kind, such as "not found"."""

    __module__ = "tenon"

    def __init__(self, message: str, code: str = "invalid argument") -> None:
        super().__init__(message)
        self.code = code


class Spec(NamedTuple):
    """A name, a type such as "float32" or "string", and a shape, with None for what is not known."""

    name: str
    dtype: str
    shape: Shape


class Health(NamedTuple):
    """What a recording of that level keeps of a value. The first three numbers are of its finite elements."""

    dtype: str
    shape: Shape
    minimum: float
    maximum: float
    mean: float
    nans: int
    infinities: int


@dataclass
class Event:
    """An op, as a callback is shown it or a recording holds it. Its arrays are read-only, and may be kept."""

    op_type: str
    name: str
    attrs: dict[str, Any]
    inputs: tuple[Any, ...]
    outputs: tuple[Any, ...]
    call: int  # counts the runs of models, from 1; 0 outside any
    turn: int  # of the innermost loop, from 0; -1 outside any
    # Only a recording tells these.
    thread: int = 0
    error: str = ""
    seconds: float = 0.0


class Object:
    """What a C function made for others to take, such as a database. It is released with its last reference."""

    __module__ = "tenon"

    def __init__(self, handle: _core.Handle, spec: Spec) -> None:
        self._handle = handle
        self._users: set[object] = set()  # C may yet call the callbacks of whatever made or took it
        self.dtype = spec.dtype
        self.shape = spec.shape

    def __repr__(self) -> str:
        return f"<tenon.Object {self.dtype} {self.shape}>"

    def __reduce__(self) -> NoReturn:
        raise TypeError("a tenon.Object is a pointer into this process, and cannot be pickled or copied")


def adopt(result: Any, maker: object, inputs: tuple[Any, ...]) -> Any:
    for made in result if isinstance(result, tuple) else [result]:
        if isinstance(made, Object):
            made._users.update([maker], *(given._users for given in inputs if isinstance(given, Object)))
    return result


def numpy_type(name: str) -> tuple[np.dtype[Any], type | None] | None:
    """The type of an array, and that of a scalar if it is laid out as NumPy's C interface promises."""
    if name not in NUMBERS:
        return None
    dtype = NUMBERS[name]
    size = dtype.type.__basicsize__ - object.__basicsize__
    return dtype, dtype.type if name != "bool" and size == max(dtype.itemsize, 8) else None


def interrupt_facts() -> tuple[int | None, object, object]:
    return threading.main_thread().ident, _signal.getsignal, _signal.default_int_handler


def warn(message: str) -> None:
    logging.getLogger("tenon").warning("%s", message)


def describe(exception: BaseException) -> bytes:
    return f"{type(exception).__name__}: {exception}"[:100].replace("\0", " ").encode(errors="backslashreplace")


def from_strings(strings: list[bytes], shape: tuple[int, ...]) -> NDArray[Any]:
    return np.array(strings, object).reshape(shape)


def from_array(array: NDArray[Any], dtype: str) -> Any:
    if dtype == "bfloat16":
        array = np.asarray(array.astype(np.uint32) << np.uint32(16)).view(np.float32)
    return array[()]


def _to_strings(value: Any) -> tuple[str, Shape, list[bytes]]:
    array = np.asarray(value, object)
    strings = []
    for item in array.flat:
        if not isinstance(item, str | bytes | bytearray):
            raise ValueError(f"a string is wanted, not {type(item).__name__}")
        strings.append(item.encode(errors="surrogateescape") if isinstance(item, str) else bytes(item))
    return "string", array.shape, strings


def _to_bfloat16(array: NDArray[Any]) -> tuple[str, Shape, bytes]:
    floats = array.astype(np.float32).reshape(-1)
    bits = floats.view(np.uint32)
    rounded = np.where(np.isnan(floats), bits | 0x400000, bits + 0x7FFF + (bits >> 16 & 1)) >> 16
    return "bfloat16", array.shape, rounded.astype(np.uint16).tobytes()


def cast(array: NDArray[Any], dtype: str) -> NDArray[Any]:
    """Rounds to a type of floats; any other must hold the very values."""
    wanted = NUMBERS[dtype]
    if array.dtype == wanted or not array.size:
        return array.astype(wanted, copy=False)
    if array.dtype.kind not in "biufc" or (array.dtype.kind == "c" and wanted.kind != "c"):
        raise ValueError(f"{dtype} is wanted, not {array.dtype}")
    with np.errstate(invalid="ignore", over="ignore"):
        result = array.astype(wanted)
    if wanted.kind not in "fc" and not np.array_equal(result.astype(object), array.astype(object)):
        raise ValueError(f"{dtype} cannot hold {array[result.astype(object) != array.astype(object)].flat[0]}")
    return result


def _from_plain(value: Any, dtype: str) -> NDArray[Any]:
    array = np.asarray(value)
    if dtype not in NUMBERS:
        return array
    if array.dtype.kind in "fO" and NUMBERS[dtype].kind in "iu":
        items = np.asarray(value, object)  # NumPy makes floats of integers that no one type of its holds
        if all(isinstance(item, int) for item in items.flat):
            limits = np.iinfo(dtype)
            for item in items.flat:
                if not limits.min <= item <= limits.max:
                    raise ValueError(f"{dtype} cannot hold {item}")
            return items.astype(dtype)
    return cast(array, dtype)


def _to_array(value: Any, dtype: str) -> NDArray[Any]:
    if isinstance(value, ndarray | np.generic):
        if hasattr(value, "mask") and np.ma.is_masked(value):
            raise ValueError("a tensor has no mask; fill the array first")
        return np.asarray(value)
    if isinstance(value, int | float | complex | list | tuple | range):
        return _from_plain(value, dtype)
    if hasattr(value, "__dlpack__"):
        try:
            return np.from_dlpack(value)
        except (BufferError, RuntimeError, TypeError) as error:
            if not hasattr(value, "__array__"):
                raise ValueError(f"DLPack: {error}") from error
    return np.asarray(value)


def _convert(value: Any, dtype: str) -> Any:
    if isinstance(value, Spec):
        is_named = value.dtype in ("string", "bfloat16", "resource", "variant")
        name = value.dtype if is_named else np.dtype(value.dtype).name
        return name, None if value.shape is None else tuple(value.shape), None
    if dtype in ("resource", "variant"):
        raise ValueError(f"a tenon.Object is wanted, not {type(value).__name__}")
    if dtype == "string":
        return _to_strings(value)
    if isinstance(value, str | bytes) and dtype in NUMBERS:
        raise ValueError(f"{dtype} is wanted, not {type(value).__name__}")
    array = _to_array(value, dtype)
    if array.dtype.kind in "SUOT" and dtype not in NUMBERS:
        return _to_strings(value)
    if array.dtype.name == "bfloat16" or (dtype == "bfloat16" and array.dtype.kind in "biuf"):
        return _to_bfloat16(array)
    if array.dtype.name not in NUMBERS:
        raise ValueError(f"a tensor cannot hold {array.dtype if array.ndim else type(value).__name__}")
    return np.asarray(array, NUMBERS[array.dtype.name], order="C")


def to_tensor(value: Any, dtype: str, name: str, user: object) -> Any:
    """A dense array in this machine's byte order, a handle, or the parts that tensors.c makes a tensor of."""
    if isinstance(value, Object):
        value._users.add(user)
        return value._handle
    try:
        if isinstance(value, Spec) and user is not None:
            raise ValueError("a Spec has no values")
        return _convert(value, dtype)
    except (ValueError, TypeError, RuntimeError) as error:
        raise Error(f"input '{name}': {error}" if name else str(error)) from error.__cause__


def to_attrs(attrs: Mapping[str, Any]) -> list[tuple[bool, tuple[str, Any]]]:
    """For each attr, whether it holds types; and its name and values."""
    encoded = []
    for name, value in attrs.items():
        items = list(value) if isinstance(value, list | tuple) else [value]
        is_type = bool(items) and all(isinstance(item, np.dtype | type) for item in items)
        if is_type:
            names = ["string" if np.dtype(item).kind in "SUO" else np.dtype(item).name for item in items]
            value = names if isinstance(value, list | tuple) else names[0]
        array = np.asarray(value)
        kind = array.dtype.kind if array.size else "i"
        if array.ndim > 1 or kind not in "biufSU":
            raise Error(f"attr '{name}' must be a number, a bool, a string, a NumPy type, or a list of one of those")
        if kind in "iuf":
            try:
                value = cast(array, "float64" if kind == "f" else "int64")
            except ValueError as error:
                raise Error(f"attr '{name}': {error}") from None
        encoded.append((is_type, (name, value)))
    return encoded


class Callback:
    """A Python callable that C knows by a number. Whoever may have it called holds on to this."""

    _numbers = itertools.count(1)
    living: "weakref.WeakValueDictionary[int, Callback]" = weakref.WeakValueDictionary()

    def __init__(self, function: Callable[..., Any]) -> None:
        if not callable(function):
            raise TypeError(f"a callable is wanted, not {type(function).__name__}")
        self.function = function
        self.name = re.sub(r"[^A-Za-z0-9_]", "", str(getattr(function, "__name__", ""))) or "callable"
        self.number = next(self._numbers)
        self.living[self.number] = self


def find(number: int) -> Callback:
    callback = Callback.living.get(number)
    if callback is None:
        raise Error("the Python callable has been collected", "failed precondition")
    return callback


def to_outputs(result: Any, dtypes: tuple[str, ...], who: str) -> tuple[Any, ...]:
    """What a callable returned, as values of those types."""
    if not dtypes:
        return ()
    # As in tf.numpy_function, a list is the outputs; where that cannot be, it is the elements of the only one.
    is_several = isinstance(result, tuple | list) and (len(dtypes) > 1 or len(result) == 1)
    if is_several and len(dtypes) == 1 and isinstance(result, list) and not isinstance(result[0], ndarray):
        is_several = False
    results = list(result) if is_several else [result]
    if len(results) != len(dtypes) or result is None:
        given = "None" if result is None else len(results)
        raise Error(f"{who} returned {given} where {len(dtypes)} of {', '.join(dtypes)} are wanted")
    for i, dtype in enumerate(dtypes):
        if dtype in NUMBERS and not (dtype == "float64" and isinstance(results[i], float)):
            try:
                results[i] = cast(_to_array(results[i], dtype), dtype)
            except ValueError as error:
                raise Error(f"output {i} of {who}: {error}") from None
    return tuple(results)


def answer(number: int, inputs: tuple[Any, ...], dtypes: tuple[str, ...]) -> tuple[Any, ...]:
    callback = find(number)
    return to_outputs(callback.function(*inputs), dtypes, callback.name)


def notify(number: int, *fields: Any) -> tuple[Any, ...] | None:
    event = Event(*fields)
    shown = event.outputs
    find(number).function(event)
    if event.outputs is shown:
        return None
    if not isinstance(event.outputs, tuple | list) or len(event.outputs) != len(shown):
        raise Error(f"the outputs of {event.op_type} '{event.name}' must be set to a list of {len(shown)}")
    return tuple(event.outputs)


def choose(what: str, given: str, choices: Mapping[str, int]) -> int:
    if given not in choices:
        raise Error(f"{what} must be one of {', '.join(map(repr, choices))}, and is {given!r}")
    return choices[given]


def as_names(names: str | Iterable[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)


_core.start(sys.modules[__name__])
