"""Small models in ONNX's text syntax, with seeded weights."""

import numpy as np
from onnx import numpy_helper, parser

from rosec import api


def normal(*shape, dtype=np.float32):
    return np.random.default_rng(shape).normal(size=shape).astype(dtype)


def model(text, **weights):
    proto = parser.parse_model(f'<ir_version: 9, opset_import: ["": 18]> {text}')
    proto.graph.initializer.extend(numpy_helper.from_array(w, name) for name, w in weights.items())
    return proto


def stage(proto, name, tmp_path, **options):
    api.compile_model(proto, api.Options("llvm", dump_ir=tmp_path, **options))
    return next(tmp_path.glob(f"*-{name}.mlir")).read_text()
