"""Keeps onnxruntime's integer sums exact on every processor.

On x86 without VNNI it saturates each pair of uint8 x int8 products to 16 bits. Its own remedy,
`session.x64quantprecision`, needs the graph optimiser, which a layer-by-layer reference turns off.
"""

import numpy as np
import onnx
from onnx import numpy_helper

# Which inputs are the weights and their zero point. The activations' zero point is always input 2.
WEIGHTS = {
    "ConvInteger": (1, 3),
    "MatMulInteger": (1, 3),
    "QGemm": (3, 5),
    "QLinearConv": (3, 5),
    "QLinearMatMul": (3, 5),
}


def with_unsigned_weights(model: onnx.ModelProto) -> onnx.ModelProto:
    """An equal model: int8 weights that meet uint8 data, and their zero points, are 128 higher."""
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    graph = copy.graph
    signed = {t.name: t for t in graph.initializer if t.data_type == onnx.TensorProto.INT8}
    unsigned = {t.name for t in graph.initializer if t.data_type == onnx.TensorProto.UINT8}
    unsigned |= {node.output[2] for node in graph.node if node.op_type == "DynamicQuantizeLinear"}
    raised = {}
    for node in graph.node:
        places = WEIGHTS.get(node.op_type, ())
        constant = all(place < len(node.input) and node.input[place] in signed for place in places)
        if places and constant and node.input[2] in unsigned:
            for place in places:
                values = numpy_helper.to_array(signed[node.input[place]]).astype(np.int16)
                node.input[place] += ".unsigned"
                raised[node.input[place]] = np.asarray(values + 128, np.uint8)
    graph.initializer.extend(numpy_helper.from_array(raised[name], name) for name in raised)
    return copy
