"""Checks the results in the tables of tests/ops/results against TensorFlow, up to a comment that starts "# Ours".

A line with no result is given one.
"""

import json
import pathlib
import re
import sys

import numpy as np
import tensorflow as tf
from tensorflow.python.framework import op_def_registry


def parse_literal(text):
    return eval(text, {"true": True, "false": False, "nan": np.nan, "inf": np.inf, "__builtins__": {}})


def parse_tensor(text):
    dtype, dims, literal = re.fullmatch(r"(\w+)(\[\S*\])? (.*)", text.strip()).groups()
    tensor = tf.constant(parse_literal(literal), getattr(tf, dtype))
    return tf.reshape(tensor, json.loads(dims)) if dims else tensor


def format_element(value):
    if isinstance(value, bytes):
        return json.dumps(value.decode())
    if isinstance(value, (float, complex)):
        return f"{value:.7g}"
    return str(value).lower()


def format_tensor(tensor):
    dims = ",".join(map(str, tensor.shape))
    elements = ", ".join(format_element(value) for value in np.ravel(np.array(tensor.numpy(), object)).tolist())
    return f"{tensor.dtype.name}[{dims}] [{elements}]"


def run(use):
    head, *texts = use.split(";")
    name, *attrs = head.split()
    definition = op_def_registry.get(name)
    kinds = {attr.name: attr.type for attr in definition.attr}
    given = {}
    for key, value in (attr.split("=") for attr in attrs):
        given[key] = getattr(tf, value) if kinds[key] == "type" else parse_literal(value)
    inputs = [parse_tensor(text) for text in texts]
    lists = sum(bool(arg.number_attr) for arg in definition.input_arg)
    length = (len(inputs) - len(definition.input_arg)) // max(lists, 1) + 1
    if name == "Dequantize":
        inputs[0] = tf.bitcast(inputs[0], getattr(tf, "q" + inputs[0].dtype.name))
    for arg in definition.input_arg:
        given.pop(arg.type_attr, None)
        given[arg.name] = [inputs.pop(0) for _ in range(length)] if arg.number_attr else inputs.pop(0)
    if "reduction_indices" in given:  # Python renames it
        given["axis"] = given.pop("reduction_indices")
    try:
        return tf.nest.flatten(getattr(tf.raw_ops, name)(**given))
    except (tf.errors.OpError, ValueError):
        return None


def agrees(outputs, result):
    if outputs is None or result.startswith("error "):
        return outputs is None and result.startswith("error ")
    for got, text in zip(outputs, result.split(";"), strict=True):
        wanted = parse_tensor(text)
        if got.dtype != wanted.dtype or got.shape != wanted.shape:
            return False
        if got.dtype.is_floating or got.dtype.is_complex:
            if not np.allclose(tf.cast(got, tf.complex128), tf.cast(wanted, tf.complex128), 1e-5, equal_nan=True):
                return False
        elif not np.array_equal(got, wanted):
            return False
    return True


faults = 0
for path in sorted(pathlib.Path("tests/ops/results").glob("*.txt")):
    lines = path.read_text().splitlines()
    for number, line in enumerate(lines):
        if line.startswith("# Ours"):
            break
        if not line or line.startswith("#"):
            continue
        use, _, result = line.partition(" => ")
        outputs = run(use)
        if not result and outputs is not None:
            lines[number] = f"{use} => {'; '.join(map(format_tensor, outputs))}"
        elif not agrees(outputs, result):
            print(f"{path}:{number + 1}: TensorFlow gives {outputs and list(map(format_tensor, outputs))}")
            faults += 1
    if lines != path.read_text().splitlines():
        path.write_text("\n".join(lines) + "\n")
sys.exit(bool(faults))
