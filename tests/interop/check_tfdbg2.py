"""TensorFlow's DebugDataReader reads what `tenon export --to tensorboard` writes."""

import json
import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from tensorflow.python.debug.lib import debug_events_monitors, debug_events_reader

TENON = str(Path(os.environ.get("BUILD_DIR", "build")) / "tenon")
MODEL = Path("examples/entropy.pbtxt")
BINDING = "pyfunc_0=libm.so.6:stateless float erfcf(float x)"
FLOAT32 = 1


def tenon(*arguments: str | Path) -> None:
    subprocess.run([TENON, *map(str, arguments)], check=True, stdout=subprocess.DEVNULL)


def record(folder: Path, model: Path, *options: str) -> Path:
    recording = folder / "run.tnr"
    tenon("run", model, "--input", "scores=[0.5, 11, 2]", "--bind", BINDING, "--record", recording, *options)
    return recording


def read_events(recording: Path, folder: Path) -> debug_events_reader.DebugDataReader:
    tenon("export", recording, "--to", "tensorboard", folder / "events")
    return debug_events_reader.DebugDataReader(str(folder / "events"))


def check_graph(folder: Path, level: str) -> None:
    with read_events(record(folder, MODEL, "--repeat", "2", "--record-level", level), folder) as reader:
        monitor = debug_events_monitors.InfNanMonitor(reader)
        reader.update()
        traces = [trace for trace in reader.graph_execution_traces() if trace.op_name == "terms"]
        assert [trace.op_type for trace in traces] == ["Mul", "Mul"]
        node = reader.graph_by_id(traces[0].graph_id).get_op_creation_digest("terms")
        assert node.input_names == ("p:0", "log_p:0")
        assert "_" not in node.graph_id, "TensorBoard splits its keys at underscores"
        if level == "structure":
            assert list(traces[0].debug_tensor_value[1:5]) == [FLOAT32, 1, 3, 3]
        else:
            assert list(traces[0].debug_tensor_value[2:]) == [FLOAT32, 1, 3, 0, 0, 1, 2, 0, 0]
            first, second = monitor.alerts()[:2]
            assert (first.op_type, first.num_neg_inf, second.op_type, second.num_nan) == ("Log", 1, "Mul", 1)


def check_eager(folder: Path) -> None:
    with read_events(Path("tests/formats/recording/version1.tnr"), folder) as reader:
        reader.update()
        negation, root = reader.executions()[:2]
        assert (negation.op_type, root.op_type) == ("Neg", "Sqrt")
        assert root.input_tensor_ids == negation.output_tensor_ids
        assert list(root.debug_tensor_values[0][4:]) == [2, 0, 0, 1, 0, 0, 1]


def check_odd_names(folder: Path) -> None:
    model = folder / "odd.pbtxt"
    model.write_text(MODEL.read_text().replace('"log_p"', r'"../a\"\n\377%"'))
    recording = record(folder, model, "--record-times")
    with read_events(recording, folder) as reader:
        reader.update()
        assert '../a"%0A%FF%25' in [trace.op_name for trace in reader.graph_execution_traces()]

    tenon("export", recording, "--to", "perfetto", folder / "trace.json")
    assert '../a"\n\xff%' in [event["name"] for event in json.loads((folder / "trace.json").read_text())["traceEvents"]]

    tenon("export", recording, "--to", "npy", folder / "arrays")
    index = [json.loads(line) for line in (folder / "arrays/index.jsonl").read_text().splitlines()]
    arrays = {entry["op_type"]: np.load(folder / "arrays" / entry["file"]) for entry in index}
    np.testing.assert_allclose(np.exp(arrays["Log"]), arrays["PyFunc"], rtol=1e-5)


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for level in ("values", "health", "structure"):
            check_graph(folder, level)
        check_eager(folder)
        check_odd_names(folder)
    print("DebugDataReader reads our tfdbg2 files")


if __name__ == "__main__":
    main()
