"""Tenon, a small tensor executor: C functions as ops, and models of TensorFlow and ONNX."""

from ._core import version as __version__
from ._host import Host, host
from ._model import Model, Signature, Site, load
from ._values import Error, Object, Spec

__all__ = ["Error", "Host", "Model", "Object", "Signature", "Site", "Spec", "__version__", "host", "load"]
