"""One model in one rival runtime, for race.py, which starts this in an interpreter that has the rival.

It reads a job as a line of JSON, saves the answer, and then times a round for each further line.
"""

import ctypes
import json
import os
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from importlib import import_module
from pathlib import Path

import numpy as np

Arrays = dict[str, np.ndarray]
Run = Callable[[], np.ndarray]
ROUND_SECONDS = 0.5  # as long as `tenon bench` takes


def open_tensorflow(model: Path, inputs: Arrays, output: str, threads: int) -> Run:
    tf = import_module("tensorflow").compat.v1
    # With -1, ops run on the calling thread.
    config = tf.ConfigProto(intra_op_parallelism_threads=threads, inter_op_parallelism_threads=-1)
    session = tf.Session(graph=tf.Graph(), config=config)
    tensors = {name: name if ":" in name else f"{name}:0" for name in [*inputs, output]}
    with session.graph.as_default():
        if model.is_dir():
            signature = tf.saved_model.load(session, ["serve"], str(model)).signature_def["serving_default"]
            tensors |= {key: port.name for key, port in [*signature.inputs.items(), *signature.outputs.items()]}
        else:
            tf.import_graph_def(tf.GraphDef.FromString(model.read_bytes()), name="")
    # Session.run spends tens of microseconds in Python, which would not be the fault of TensorFlow's kernels.
    options = import_module("tensorflow.core.protobuf.config_pb2").CallableOptions
    call = session._make_callable_from_options(options(feed=[tensors[n] for n in inputs], fetch=[tensors[output]]))
    return lambda: np.asarray(call(*inputs.values())[0])


def open_tflite(model: Path, inputs: Arrays, output: str, threads: int) -> Run:
    interpreter = import_module("tensorflow").lite.Interpreter(str(model), num_threads=threads)
    interpreter.allocate_tensors()
    slots = [port["index"] for port in interpreter.get_input_details()]
    result = interpreter.get_output_details()[0]["index"]

    def run() -> np.ndarray:
        for slot, value in zip(slots, inputs.values(), strict=True):
            interpreter.set_tensor(slot, value)
        interpreter.invoke()
        return np.asarray(interpreter.get_tensor(result))

    return run


def open_onnxruntime(model: Path, inputs: Arrays, output: str, threads: int) -> Run:
    runtime = import_module("onnxruntime")
    options = runtime.SessionOptions()
    options.intra_op_num_threads = threads
    # Its idle threads would otherwise spin during the others' turns.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = runtime.InferenceSession(model, options)
    return lambda: np.asarray(session.run([output], inputs)[0])


def open_openvino(model: Path, inputs: Arrays, output: str, threads: int) -> Run:
    """Goes through the C library. Inputs are taken in order, and the first output as float32."""
    library = ctypes.CDLL(os.environ.get("OPENVINO", "libopenvino_c.so"))

    def ask(function: str, *arguments: object, then: Sequence[bytes] = ()) -> ctypes.c_void_p:
        answer = ctypes.c_void_p()
        if getattr(library, function)(*arguments, ctypes.byref(answer), *then):
            raise RuntimeError(f"{function} failed")
        return answer

    settings = [b"INFERENCE_NUM_THREADS", b"%d" % threads, b"NUM_STREAMS", b"1"]
    settings += [b"INFERENCE_PRECISION_HINT", b"f32", b"ENABLE_CPU_PINNING", b"NO"]
    source = (ask("ov_core_create"), bytes(model), b"CPU", ctypes.c_size_t(len(settings)))
    compiled = ask("ov_core_compile_model_from_file", *source, then=settings)
    request = ask("ov_compiled_model_create_infer_request", compiled)
    for index, value in enumerate(inputs.values()):
        tensor = ask("ov_infer_request_get_input_tensor_by_index", request, ctypes.c_size_t(index))
        ctypes.memmove(ask("ov_tensor_data", tensor), value.ctypes.data, value.nbytes)
    tensor = ask("ov_infer_request_get_output_tensor_by_index", request, ctypes.c_size_t(0))
    elements = ctypes.cast(ask("ov_tensor_data", tensor), ctypes.POINTER(ctypes.c_float))
    result = np.ctypeslib.as_array(elements, [ask("ov_tensor_get_size", tensor).value or 0])

    def run() -> np.ndarray:
        if library.ov_infer_request_infer(request):
            raise RuntimeError("ov_infer_request_infer failed")
        return result

    return run


OPENERS = {
    "TensorFlow": open_tensorflow,
    "TFLite": open_tflite,
    "ONNX Runtime": open_onnxruntime,
    "OpenVINO": open_openvino,
}


def median_seconds(run: Run) -> float:
    times: list[float] = []
    deadline = time.perf_counter() + ROUND_SECONDS
    while len(times) < 5 or time.perf_counter() < deadline:
        before = time.perf_counter()
        run()
        times.append(time.perf_counter() - before)
    return statistics.median(times)


def main() -> None:
    os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
    job = json.loads(input())
    inputs = {name: np.load(path) for name, path in job["inputs"].items()}
    run = OPENERS[job["rival"]](Path(job["model"]), inputs, job["output"], job["threads"])
    np.save(job["answer"], run())
    print("ready", flush=True)
    for _ in sys.stdin:
        print(median_seconds(run), flush=True)


if __name__ == "__main__":
    main()
