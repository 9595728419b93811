import copy
import gc
import math
import pickle
import shutil
import tempfile

import numpy as np
import pytest
from conftest import ENTROPY, HOSTS, MODELS, ROOT, normalise, run_python

import tenon

AGAIN = "import pickle; it = pickle.loads(pickle.dumps(pickle.load(open(sys.argv[1], 'rb')))); "


def elsewhere(thing, folder, expression):
    """Evaluates the expression in a process that has only the pickle, which it pickles once more."""
    data = pickle.dumps(thing)
    shutil.rmtree(folder)
    folder.mkdir()
    (folder / "pickle").write_bytes(data)
    return run_python(f"{AGAIN}print({expression})", folder / "pickle").strip()


def test_a_host_brings_its_library_and_callbacks(tmp_path):
    library = shutil.copy(HOSTS, tmp_path)
    apply = tenon.host(library, "double apply(double (*f)(double x), double x)", callbacks={"f": math.sqrt})
    assert elsewhere(apply, tmp_path, "it(9)") == "3.0"


def test_a_saved_model_brings_its_variables_and_assets(tmp_path):
    shutil.copytree(MODELS / "tables", tmp_path / "model")
    model = tenon.load(tmp_path / "model", threads=2)
    expected = model.run({"x": ["yes", "no", "?"]})["y"].tolist()
    assert elsewhere(model, tmp_path, "it.run({'x': ['yes', 'no', '?']})['y'].tolist()") == str(expected)


def test_onnx_brings_its_external_data(tmp_path):
    shutil.copy(ROOT / "tests/formats/onnx/models/external.onnx", tmp_path)
    np.arange(64, dtype=np.float32).tofile(tmp_path / "weights.bin")
    (tmp_path / "unrelated").write_bytes(b"not for the pickle")
    model = tenon.load(tmp_path / "external.onnx")
    assert b"not for the pickle" not in pickle.dumps(model)
    expected = model.run({}, outputs="w")["w"].tolist()
    assert np.any(expected)
    assert elsewhere(model, tmp_path, "it.run({}, outputs='w')['w'].tolist()") == str(expected)


class Owner:
    def __init__(self):
        self.model = tenon.load(ENTROPY, bind={"p": self.normalise})

    def normalise(self, scores):
        return normalise(scores)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model, 0))])
def test_a_model_brings_a_callable_that_refers_to_it(clone):
    assert clone(Owner().model).run({"scores": [1, 1]})["entropy"] == pytest.approx(math.log(2))


def test_a_restored_folder_goes_with_its_model(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    model = pickle.loads(pickle.dumps(tenon.load(MODELS / "sharded")))
    assert len(list(tmp_path.iterdir())) == 1
    del model
    gc.collect()
    assert not list(tmp_path.iterdir())


def test_a_file_that_has_changed_is_not_passed_off_as_the_loaded_one(tmp_path):
    model = tenon.load(shutil.copy(ENTROPY, tmp_path / "model.pbtxt"))
    host = tenon.host(shutil.copy(HOSTS, tmp_path / "libhosts.so"), "int meet(void)")
    shutil.copy(ROOT / "examples/residual.pbtxt", tmp_path / "model.pbtxt")
    (tmp_path / "libhosts.so").unlink()
    for thing in model, host:
        with pytest.raises(tenon.Error, match="has changed"):
            pickle.dumps(thing)


def test_errors_pickle_and_objects_do_not():
    error = pickle.loads(pickle.dumps(tenon.Error("lost", "not found")))
    assert (str(error), error.code) == ("lost", "not found")
    with pytest.raises(TypeError, match="pointer"):
        pickle.dumps(tenon.host("libc.so.6", "owned(free) void *malloc(size_t size)")(1))
