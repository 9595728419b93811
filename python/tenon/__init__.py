"""Tenon, a small tensor executor: C functions as ops, and models of TensorFlow and ONNX."""

from ._core import version as __version__
from ._host import Host, host
from ._model import Engine, Model, Signature, Site, load
from ._recording import Recording, record, replay
from ._values import Error, Event, Health, Object, Spec
from ._watch import check_numerics, watch

__all__ = [
    "Engine",
    "Error",
    "Event",
    "Health",
    "Host",
    "Model",
    "Object",
    "Recording",
    "Signature",
    "Site",
    "Spec",
    "__version__",
    "check_numerics",
    "host",
    "load",
    "record",
    "replay",
    "watch",
]
