"""Compares each row of docs/ops.md with TensorFlow's registry, since files name inputs, outputs and attrs as it does.

    check_ops.py [OP]...

TensorFlow is slow to start, so what it says of each op is kept in BUILD_DIR, and it is asked only about new ones.
"""

from __future__ import annotations

import ast
import json
import math
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

PAGE = Path(__file__).parents[2] / "docs/ops.md"
KEPT = Path(os.environ.get("BUILD_DIR", "build")) / "tensorflow-ops.json"
# RaggedTensorToVariant takes its inputs as one list.
OWN_OPS = re.compile("RaggedTensorToVariant|Host.*|IteratorHasNext|Tenon.*|Onnx.*")

Declarations = dict[str, str]


def split(declarations: str) -> Declarations:
    """What follows each name, in order."""
    parts = re.findall(r"(?:'[^']*'|\{[^}]*\}|\[(?:\[[^]]*\]|[^]])*\]|[^,])+", declarations.strip(" `"))
    return {name.strip(): rest.strip() for name, _, rest in (part.partition(":") for part in parts)}


def read_rows() -> dict[str, list[Declarations]]:
    rows = re.finditer(r"^\| ([A-Z]\w*)[^|]*\|([^|]*)\|([^|]*)\|(.*)\|$", PAGE.read_text(), re.MULTILINE)
    return {row[1]: [split(cell) for cell in row.groups()[1:]] for row in rows if not OWN_OPS.fullmatch(row[1])}


def ask_tensorflow(name: str) -> Any:
    """An op in the notation of the page, or None."""
    import tensorflow as tf
    from tensorflow.python.framework import op_def_registry

    def plain(kind: str, value: Any) -> Any:
        if kind == "type":
            return tf.as_dtype(value).name
        if kind == "shape":
            return None if value.unknown_rank else [dim.size for dim in value.dim]
        if kind == "s":
            return value.decode("latin-1")
        return value if kind in "ifb" else kind

    def values(attr: Any) -> Any:
        if kind := {"list": None}.get(attr.WhichOneof("value"), attr.WhichOneof("value")):
            return plain(kind, getattr(attr, kind))
        return [plain(field.name, value) for field, listed in attr.list.ListFields() for value in listed]

    def describe_arg(arg: Any) -> str:
        dtype: str = arg.type_attr or arg.type_list_attr or plain("type", arg.type)
        if arg.name == "table_handle" or (name.startswith("TensorArray") and arg.name == "handle"):
            dtype = "resource"  # the oldest versions name their table or array by two strings
        return f"{arg.number_attr} * {dtype}" if arg.number_attr else dtype

    def describe_attr(attr: Any) -> dict[str, Any]:
        default = {"default": values(attr.default_value)} if attr.HasField("default_value") else {}
        return {"kind": attr.type.replace("func", "graph"), "allowed": values(attr.allowed_values), **default}

    op = op_def_registry.get(name)
    return op and {
        "inputs": [[arg.name, describe_arg(arg)] for arg in op.input_arg],
        "outputs": [[arg.name, describe_arg(arg)] for arg in op.output_arg],
        "attrs": {attr.name: describe_attr(attr) for attr in op.attr},
    }


def read_value(text: str) -> Any:
    """A default: words are the names of types, and `?` is an unknown shape."""
    words = {"true": "True", "false": "False", "?": "None", "inf": "1e999"}
    quoted = re.sub(r"('[^']*')|\b[a-z]\w*|\?", lambda word: word[1] or words.get(word[0], repr(word[0])), text)
    return ast.literal_eval(quoted)


def agree(ours: Any, theirs: Any) -> bool:
    if isinstance(ours, list) and isinstance(theirs, list):
        return len(ours) == len(theirs) and all(map(agree, ours, theirs))
    if isinstance(ours, int | float) and isinstance(theirs, float):
        return math.isclose(ours, theirs, rel_tol=1e-6)  # theirs has 32 bits
    return bool(ours == theirs)


def compare_attr(declared: str, theirs: dict[str, Any]) -> Iterator[str]:
    """A set of types may differ from theirs, which has quantised types, and others for which no kernel exists."""
    kind, has_default, default = declared.partition(" = ")
    choices = re.findall("'([^']*)'", kind)
    kind = re.sub(r"\{.*\}", "string" if choices else "type", kind)
    if kind != theirs["kind"]:
        yield f"is a {theirs['kind']}"
    if theirs["allowed"] and (others := set(choices) - set(theirs["allowed"])):
        yield f"cannot be {sorted(others)}"
    if "default" not in theirs:
        yield from ["has no default"] if has_default else []
    elif theirs["default"] not in ("tensor", "func") and not (
        has_default and agree(read_value(default), theirs["default"])
    ):
        yield f"has the default {theirs['default']!r}"


def compare(row: list[Declarations], theirs: Any) -> Iterator[str]:
    if theirs is None:
        yield "there is no such op"
        return
    inputs, outputs, attrs = row
    for side, ours in (("inputs", inputs), ("outputs", outputs)):
        if [list(arg) for arg in ours.items()] != theirs[side]:
            yield f'the {side} are "{", ".join(map(": ".join, theirs[side]))}"'
    yield from (f"there is no attr {name}" for name in attrs if name not in theirs["attrs"])
    for name, attr in theirs["attrs"].items():
        faults = compare_attr(attrs[name], attr) if name in attrs else [f"is there too: {attr}"]
        yield from (f"the attr {name} {fault}" for fault in faults)


def main() -> int:
    rows = read_rows()
    names = sys.argv[1:] or list(rows)
    known = json.loads(KEPT.read_text()) if KEPT.exists() else {}
    known |= {name: ask_tensorflow(name) for name in names if name not in known}
    KEPT.write_text(json.dumps(known))
    faults = [f"FAILED  {name}: in TensorFlow, {fault}" for name in names for fault in compare(rows[name], known[name])]
    print("\n".join(faults) or f"ok      {len(names)} ops")
    return 1 if faults or not names else 0


if __name__ == "__main__":
    sys.exit(main())
