"""Write the `.tflite` files of tests/frontend/tflite/exported with TensorFlow's own converter.

    pip install tensorflow-cpu tf-keras
    python scripts/export_keras.py tests/frontend/tflite/exported [NAME ...]

The weights are random, from a seed.
"""

import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
import tf_keras

INT8 = tf.lite.OpsSet.TFLITE_BUILTINS_INT8
INT16 = tf.lite.OpsSet.EXPERIMENTAL_TFLITE_BUILTINS_ACTIVATIONS_INT16_WEIGHTS_INT8


def stacked(library: Any, shape: tuple[int | None, ...], *layers: Any) -> Any:
    model = library.Sequential([library.Input(shape[1:], shape[0], name="x"), *layers])
    # Keras starts biases at zero, and the converter would drop them.
    dice = np.random.default_rng(0)
    model.set_weights([each + dice.uniform(0, 0.1, each.shape) for each in model.get_weights()])
    return model


def converted(model: Any, quantised: Any = None) -> bytes:
    shape = tuple(model.inputs[0].shape)
    with tempfile.TemporaryDirectory() as folder:
        if isinstance(model, keras.Model):
            model.export(folder, input_signature=[tf.TensorSpec(shape, name="x")], verbose=False)
        else:
            run = tf.function(lambda x: model(x)).get_concrete_function(tf.TensorSpec(shape))
            model.save(folder, save_format="tf", signatures=run)
        return finished(tf.lite.TFLiteConverter.from_saved_model(folder), shape, quantised)


def finished(converter: Any, shape: tuple[int | None, ...], quantised: Any) -> bytes:
    def samples() -> Iterator[list[Any]]:
        dice = np.random.default_rng(0)
        for _ in range(50):
            yield [dice.standard_normal([extent or 1 for extent in shape], np.float32)]

    if quantised:
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
        converter.representative_dataset = samples
        converter.target_spec.supported_ops = [quantised]
    if quantised == INT8:
        converter.inference_input_type = converter.inference_output_type = tf.int8
    converter.experimental_enable_resource_variables = True
    return bytes(converter.convert())


def recurrent(library: Any, cell: str, quantised: Any = None, **settings: Any) -> bytes:
    layers = library.layers
    cells = getattr(layers, cell)(6, **settings)
    if cell == "LSTM" and library is keras:
        cells = layers.Bidirectional(cells)
    return converted(stacked(library, (1, 7, 4), cells, layers.Dense(3)), quantised)


def gru_classifier() -> bytes:
    """The size of TensorFlow Lite Micro's example of an LSTM, for the Cortex-M benchmark."""
    layers = tf_keras.layers
    head = layers.Dense(10, activation="softmax")
    return converted(stacked(tf_keras, (1, 28, 28), layers.GRU(20), head))


def image_network(quantised: Any) -> bytes:
    # The converter has no hard swish of 16 bits.
    layers, first = keras.layers, "tanh" if quantised == INT16 else "hard_swish"
    network = stacked(
        keras,
        (None, 12, 10, 3),
        layers.Conv2D(8, 3, strides=2, padding="same", activation=first),
        layers.ZeroPadding2D(),
        layers.SeparableConv2D(6, 3, activation="relu6"),
        # TensorFlow Lite Micro lacks the TILE that UpSampling2D becomes.
        layers.Resizing(12, 10, "nearest") if quantised else layers.UpSampling2D(),
        layers.MaxPooling2D(),
        layers.Conv2DTranspose(4, 3, strides=2),
        layers.LeakyReLU(),
        layers.AveragePooling2D(3, 2, "same"),
        layers.GlobalAveragePooling2D(),
        layers.Dense(5, activation="softmax"),
    )
    return converted(network, quantised)


def streaming(quantised: Any) -> bytes:
    """A convolution over the last four frames, which a variable keeps."""
    dice, module = np.random.default_rng(0), tf.Module()
    module.frames = tf.Variable(dice.standard_normal((1, 3, 1, 5), np.float32), name="frames")
    weight = dice.standard_normal((4, 1, 5, 2), np.float32)

    def step(x: Any) -> Any:
        window = tf.concat([module.frames, tf.reshape(x, (1, 1, 1, 5))], 1)
        module.frames.assign(window[:, 1:])
        return tf.sigmoid(tf.nn.conv2d(window, weight / 4, 1, "VALID"))

    with tempfile.TemporaryDirectory() as folder:
        run = tf.function(step).get_concrete_function(tf.TensorSpec((1, 5)))
        tf.saved_model.save(module, folder, run)
        converter = tf.lite.TFLiteConverter.from_saved_model(folder)
        converter._experimental_variable_quantization = bool(quantised)
        return finished(converter, (1, 5), quantised)


MODELS: dict[str, Callable[[], bytes]] = {
    "gru_classifier": gru_classifier,
    "gru_keras2_sequences": lambda: recurrent(tf_keras, "GRU", return_sequences=True),
    "gru_keras3": lambda: recurrent(keras, "GRU"),
    "gru_keras3_sequences": lambda: recurrent(keras, "GRU", return_sequences=True),
    "lstm_keras2": lambda: recurrent(tf_keras, "LSTM"),
    "lstm_keras3_both_ways": lambda: recurrent(keras, "LSTM", return_sequences=True),
    "lstm_int8": lambda: recurrent(tf_keras, "LSTM", INT8, return_sequences=True),
    "image_float": lambda: image_network(None),
    "image_int8": lambda: image_network(INT8),
    "image_int16": lambda: image_network(INT16),
    "streaming_float": lambda: streaming(None),
    "streaming_int8": lambda: streaming(INT8),
}

if __name__ == "__main__":
    for name in sys.argv[2:] or MODELS:
        keras.utils.set_random_seed(0)
        tf_keras.utils.set_random_seed(0)
        (Path(sys.argv[1]) / f"{name}.tflite").write_bytes(MODELS[name]())
