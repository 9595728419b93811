"""Scores a folder of NPY files on a Dask cluster, with a model that has a C function in it.

    make demo python
    PYTHONPATH=build/python python examples/dask/score.py FOLDER [--scheduler ADDRESS]

Workers need the package and a way to read the folder. The model and its library come to them in a pickle.
"""

import argparse
import pickle
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import cloudpickle
import numpy as np
from distributed import Client, LocalCluster, WorkerPlugin, as_completed, get_worker

import tenon

ROOT = Path(__file__).resolve().parents[2]
TONE_LEVELS = "stateless void tone_levels(int n, const float frame[n], float levels[8])"


class KeepModel(WorkerPlugin):  # type: ignore[misc]
    """Dask gives a plugin to each worker, also to one that joins later, so each loads the model once."""

    name = "model"

    def __init__(self, model: tenon.Model) -> None:
        self.pickled = cloudpickle.dumps(model)  # which also takes a lambda, if one is bound

    def setup(self, worker: Any) -> None:
        self.model: tenon.Model = pickle.loads(self.pickled)


def score_file(path: Path) -> tuple[Path, str]:
    model = get_worker().plugins[KeepModel.name].model
    keys = model.run({"audio": np.load(path)})["keys"]
    return path, b"".join(keys).decode()


def score_files(client: Client, model: tenon.Model, paths: list[Path]) -> Iterator[tuple[Path, str]]:
    """Yields each file's answer once, as it comes. What a lost worker had not delivered is done again."""
    client.register_plugin(KeepModel(model))
    futures = client.map(score_file, paths, pure=False)
    for done, future in enumerate(as_completed(futures), 1):
        answer = future.result()
        print(f"\r{done} of {len(paths)} files", end="\n" * (done == len(paths)), file=sys.stderr)
        yield answer


def start_cluster() -> LocalCluster:
    return LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)


def main() -> None:
    parser = argparse.ArgumentParser(description="Prints the telephone key in each frame of each audio file.")
    parser.add_argument("folder", type=Path, help="holds float32 vectors as NPY files")
    parser.add_argument("--scheduler", help="the address of a running one; else two workers start on this machine")
    parser.add_argument("--library", type=Path, default=ROOT / "build/examples/demo/libtones.so")
    options = parser.parse_args()
    paths = sorted(options.folder.resolve().glob("*.npy"))
    if not paths:
        parser.error(f"{options.folder} has no NPY files")

    tone_levels = tenon.host(options.library, TONE_LEVELS)
    model = tenon.load(ROOT / "examples/demo/dial.pb", bind={"tone_levels": tone_levels})
    with ExitStack() as stack:
        client = stack.enter_context(Client(options.scheduler or stack.enter_context(start_cluster())))
        for path, keys in score_files(client, model, paths):
            print(f"{path.name!r}: {keys!r}")


if __name__ == "__main__":
    main()
