"""Makes tests/formats/models/saved_by_op_1, which Tenon must go on reading. It needs the package and TensorFlow."""

import tempfile
from pathlib import Path

import tensorflow as tf
from make_fixtures import FOLDER, trim

import tenon
from tenon.tensorflow import call

erf = tenon.host("libm.so.6", "stateless float erff(float x)")
scale = tenon.host("libm.so.6", "double ldexp(double x, int exponent = @exponent)")
parse = tenon.host("libc.so.6", "stateless long strtol(const char *text = @text, char **end = NULL, int base = 16)")


@tf.function(input_signature=[tf.TensorSpec([None], name="x")], autograph=False)
def serve(x):
    y = call(scale, call(erf, x), attrs={"exponent": 3, "unread": [0.1, 2]}, name="scale")
    return {"y": y, "number": call(parse, attrs={"text": "ff"})}


with tempfile.TemporaryDirectory() as folder:
    tf.saved_model.save(tf.Module(), folder, signatures=serve)
    saved = FOLDER / "saved_by_op_1" / "saved_model.pb"
    saved.parent.mkdir()
    saved.write_bytes(Path(folder, saved.name).read_bytes())
    trim(saved)
