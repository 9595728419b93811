"""Contexts: one for each set of options that a program asks for, shared by all that has those."""

import operator
from typing import NamedTuple

from . import _core
from ._values import Error


class Options(NamedTuple):
    threads: int = 1
    check_hosts: bool = False
    max_bytes: int | None = None
    max_nodes: int | None = None


_contexts: dict[Options, int] = {}


def context_for(options: Options) -> int:
    if options not in _contexts:
        for name in "threads", "max_bytes", "max_nodes":
            value = getattr(options, name)
            if value is not None and not 1 <= operator.index(value) < (2**31 if name == "threads" else 2**63):
                raise Error(f"{name} must be 1 or more, and is {value}")
        context = _core.new_context(
            options.threads, options.check_hosts, options.max_bytes or 0, options.max_nodes or 0
        )
        if context is None:
            raise Error(f"cannot start with threads={options.threads} and these limits", "limit exceeded")
        _contexts.setdefault(options, context)
    return _contexts[options]
