"""Trains a model that reads dialled telephone keys from audio, and writes dial.pb and call.npy beside this file.

Needs TensorFlow 2. The tone filter is a tf.numpy_function; tones.c is the same filter in C.
"""

import pathlib

import numpy as np
import numpy.typing as npt
import tensorflow as tf

Floats = npt.NDArray[np.float32]

RATE = 8000
FRAME = 200
KEYS = "123A456B789C*0#D"
SILENCE = len(KEYS)
TONES = np.array([697, 770, 852, 941, 1209, 1336, 1477, 1633])
HERE = pathlib.Path(__file__).parent

random = np.random.default_rng(1)


def tone_levels(frames: Floats) -> Floats:
    """Returns the share of each frame's power that lies at each of the eight tones."""
    waves = np.exp(-2j * np.pi * np.outer(np.arange(FRAME), TONES) / RATE)
    power = np.sum(np.square(frames), axis=-1, keepdims=True)
    levels: Floats = (2 * np.abs(frames @ waves) ** 2 / (FRAME * power + 1e-9)).astype(np.float32)
    return levels


def sound(key: int, length: int) -> Floats:
    """Returns a key's two tones, a little out of tune and out of balance."""
    pitches = TONES[[key // 4, 4 + key % 4]] * random.uniform(0.99, 1.01, 2)
    phases = 2 * np.pi * (np.outer(np.arange(length), pitches) / RATE + random.random(2))
    samples: Floats = (np.sin(phases) @ random.uniform(0.2, 0.4, 2)).astype(np.float32)
    return samples


def examples(count: int) -> tuple[Floats, npt.NDArray[np.int64]]:
    """Returns noisy frames with their keys. A frame that a key fills less than half of counts as silence."""
    frames = (random.standard_normal((count, FRAME)) * random.uniform(0.01, 0.3, (count, 1))).astype(np.float32)
    labels = np.minimum(random.integers(0, SILENCE + 4, count), SILENCE)
    for i in np.flatnonzero(labels != SILENCE):
        length = FRAME if random.random() < 0.7 else int(random.integers(1, FRAME))
        frames[i, :length] += sound(labels[i], length)
        if length < FRAME // 2:
            labels[i] = SILENCE
    return frames, labels


def scores(frames: tf.Tensor, weights: list[tf.Tensor]) -> tf.Tensor:
    levels = tf.numpy_function(tone_levels, [frames], tf.float32, stateful=False, name="tone_levels")
    levels = tf.ensure_shape(levels, [None, len(TONES)], name="levels")
    with tf.name_scope("hidden"):
        hidden = tf.nn.relu(tf.nn.bias_add(tf.matmul(levels, weights[0]), weights[1]))
    with tf.name_scope("scores"):
        return tf.nn.bias_add(tf.matmul(hidden, weights[2]), weights[3])


def freeze(weights: list[Floats]) -> bytes:
    with tf.Graph().as_default() as graph:
        audio = tf.compat.v1.placeholder(tf.float32, [None], name="audio")
        frames = tf.reshape(audio, [-1, FRAME], name="frames")
        constants = [tf.constant(w, name=f"weights_{i}") for i, w in enumerate(weights)]
        probabilities = tf.nn.softmax(scores(frames, constants), name="probabilities")
        tf.gather([*KEYS, " "], tf.argmax(probabilities, axis=1, name="best"), name="keys")
    return bytes(graph.as_graph_def().SerializeToString(deterministic=True))


def main() -> None:
    shapes = [(len(TONES), 32), (32,), (32, SILENCE + 1), (SILENCE + 1,)]
    weights = [tf.Variable(random.normal(0, 0.3, shape).astype(np.float32)) for shape in shapes]
    optimizer = tf.keras.optimizers.Adam(0.03)
    frames, labels = examples(40000)
    for _ in range(1000):
        batch = random.integers(0, len(labels), 256)
        with tf.GradientTape() as tape:
            losses = tf.nn.sparse_softmax_cross_entropy_with_logits(labels[batch], scores(frames[batch], weights))
            loss = tf.reduce_mean(losses)
        optimizer.apply_gradients(zip(tape.gradient(loss, weights), weights, strict=True))

    frames, labels = examples(5000)
    print(f"right on {np.mean(np.argmax(scores(frames, weights), axis=1) == labels):.1%} of new frames")

    call = np.concatenate([np.pad(sound(KEYS.index(key), 3 * FRAME), (0, FRAME)) for key in "42#"])
    call += random.normal(0, 0.1, len(call)).astype(np.float32)
    print("best in each frame of call.npy:", np.argmax(scores(call.reshape(-1, FRAME), weights), axis=1))
    np.save(HERE / "call.npy", call)
    (HERE / "dial.pb").write_bytes(freeze([w.numpy() for w in weights]))


if __name__ == "__main__":
    main()
