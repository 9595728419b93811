"""The op for TensorFlow beside tf.numpy_function: the cost of a call, and a parallel map."""

import ctypes
import os
import timeit
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

import tenon
from tenon.tensorflow import call

CHAIN, ELEMENTS, ORDER = 500, 32, 500_000
Op = Callable[[Any], Any]


def best_seconds(runs: list[Callable[[], Any]], rounds: int) -> list[float]:
    """The runs take turns, so that a busy machine slows them alike."""
    best = [float("inf")] * len(runs)
    for _ in range(rounds):
        for index, run in enumerate(runs):
            best[index] = min(best[index], *timeit.repeat(run, number=1, repeat=5))
    return best


def chain(op: Op, is_traced: bool) -> Callable[[], Any]:
    def run(x: Any) -> Any:
        for _ in range(CHAIN):
            x = op(x)
        return x

    function, x = tf.function(run, autograph=False) if is_traced else run, tf.constant([0.5, 1, 2, 3])
    return lambda: function(x)


def mapping(op: Op, threads: int) -> Callable[[], Any]:
    values = tf.data.Dataset.from_tensor_slices(np.full(ELEMENTS, 1e6))
    mapped = values.map(tf.autograph.experimental.do_not_convert(op), num_parallel_calls=threads)
    return lambda: list(mapped.batch(ELEMENTS))


def main() -> None:
    sine = tenon.host("libm.so.6", "stateless float sinf(float x)")
    ops: list[Op] = [lambda x: call(sine, x), lambda x: tf.numpy_function(np.sin, [x], tf.float32, stateful=False)]
    for is_traced, label in (True, "in a tf.function"), (False, "eagerly"):
        own, python = (seconds / CHAIN * 1e6 for seconds in best_seconds([chain(op, is_traced) for op in ops], 10))
        print(f"a call {label}: {own:.2f} us; tf.numpy_function {python:.2f} us, {python / own:.1f} times as long")

    # The time of jn grows with its order. PyDLL keeps the GIL, as Python code would.
    bessel = tenon.host("libm.so.6", f"stateless double jn(int n = {ORDER}, double x)")
    jn = ctypes.PyDLL("libm.so.6").jn
    jn.argtypes, jn.restype = [ctypes.c_int, ctypes.c_double], ctypes.c_double
    ops = [lambda x: call(bessel, x), lambda x: tf.numpy_function(lambda y: jn(ORDER, float(y)), [x], tf.float64)]
    cores = len(os.sched_getaffinity(0))
    for op, label in zip(ops, ["the op", "tf.numpy_function"]):
        alone, together = best_seconds([mapping(op, 1), mapping(op, cores)], 5)
        print(f"a map of {label}: {alone * 1e3:.0f} ms on 1 thread, {alone / together:.2f} times as fast on {cores}")


if __name__ == "__main__":
    main()
