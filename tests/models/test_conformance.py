"""All of ONNX's own node tests. Each passes, or is refused for a limit in docs/onnx.md."""

import re
import warnings
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx.backend.test.case import node as node_cases

import convserve

DOCS = Path(__file__).parents[2] / "docs"
MANUAL = (DOCS / "testing.md").read_text()
TABLE = (DOCS / "onnx.md").read_text().split("\n#")[0]
ROWS = [line.split("|")[2] for line in TABLE.splitlines() if line.startswith("| ")]
CLAIMED = {op for row in ROWS for op in re.findall(r"`(\w+)`", row)}

# Where an op's inputs begin to be weights, shapes or axes, which must be constants.
FIRST_PARAMETER = {
    0: "ConstantOfShape Range",
    1: """BatchNormalization CenterCropPad Col2Im Conv ConvInteger ConvTranspose CumProd CumSum
        Dropout Expand OneHot Pad QLinearConv Reshape Resize Slice Split Squeeze Tile TopK Trilu
        Unsqueeze Upsample"""
    + "".join(f" {op}" for op in CLAIMED if op.startswith("Reduce")),
}
FIRST_PARAMETER = {op: first for first, ops in FIRST_PARAMETER.items() for op in ops.split()}

# What the server says of each limit.
LIMITS = {
    "a dtype": r"a dtype that we lack|dtype is float64|is no tensor|we have int8 and uint8",
    "an op": r"we lack (this op|control flow|recurrent layers|ops whose output's shape)",
    "an old opset": r"its opset is [1-6];",
    "three spatial axes": r"one or two spatial axes|image_shape has 3 numbers",
    "training": r"training",
    "MaxPool's indices": r"is output 1 of .*MaxPool",
    "an empty output": r"is empty|may be empty|has shape \[[^]]*\b0\b",
}

# Their expected values are the unexpanded op's, which rounds at other places than these nodes do.
ROUNDS_ELSEWHERE = r"logsoftmax_small_log_probability.*_expanded|attention_4d_causal_fp16_expanded"


class Case(NamedTuple):
    source: object
    model: onnx.ModelProto
    inputs: dict
    expected: dict


def parameters_of(graph):
    """The names whose values some parameter depends on."""
    names = set()
    for node in reversed(graph.node):
        if names & set(node.output) and node.op_type not in ("Shape", "Size"):
            names.update(node.input[:1] if node.op_type == "CastLike" else node.input)
        names.update(node.input[FIRST_PARAMETER.get(node.op_type, len(node.input)) :])
    return names


def prepared(source, all_constant):
    """Parameters and empty tensors become initializers, or else all inputs do."""
    model = onnx.ModelProto.FromString(source.model.SerializeToString())
    graph, parameters = model.graph, parameters_of(model.graph)
    given, expected = (
        {
            info.name: numpy_helper.to_array(one) if isinstance(one, TensorProto) else one
            for info, one in zip(infos, group, strict=True)
        }
        for infos, group in zip([graph.input, graph.output], source.data_sets[0], strict=True)
    )
    inputs = {}
    for info in list(graph.input):
        value = given[info.name]
        if info.type.HasField("tensor_type") and (
            all_constant or info.name in parameters or np.size(value) == 0
        ):
            graph.initializer.append(numpy_helper.from_array(np.asarray(value), info.name))
            graph.input.remove(info)
        else:
            inputs[info.name] = value
    if not inputs:
        graph.input.append(helper.make_tensor_value_info("beside", TensorProto.FLOAT, [1]))
        inputs["beside"] = np.float32([0])
    return Case(source, model, inputs, expected)


@pytest.fixture(scope="module")
def sources():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return node_cases.collect_testcases(None)


def compare(client, name, case, rearranged=lambda array: array):
    outputs = client.run(name, {k: rearranged(np.asarray(x)) for k, x in case.inputs.items()})
    assert outputs.keys() == case.expected.keys()
    for key, value in case.expected.items():
        actual, wanted = outputs[key], rearranged(np.asarray(value))
        assert (actual.dtype, actual.shape) == (wanted.dtype, wanted.shape)
        if "float" not in wanted.dtype.name:
            np.testing.assert_array_equal(actual, wanted)
            continue
        # ONNX's own runner allows this much, for bfloat16's 8 bits.
        rtol = 2**-6 if wanted.dtype.name == "bfloat16" else case.source.rtol
        atol = case.source.atol
        if re.search(ROUNDS_ELSEWHERE, name):
            rtol, atol = 0, np.spacing(np.abs(wanted).max())
        np.testing.assert_allclose(actual.astype("d"), wanted.astype("d"), rtol, atol)


def outcome(client, model, case):
    ops = {node.op_type for node in case.model.graph.node}
    if model.error:
        limits = [limit for limit, text in LIMITS.items() if re.search(text, model.error)]
        assert limits, model.error
        assert limits[0] != "an op" or not ops <= CLAIMED, model.error
        return limits[0]
    compare(client, model.name, case)
    if not model.batched:
        assert model.unbatched_reason
        return "passed"
    compare(client, model.name, case, lambda array: np.concatenate([array[::-1], array[:1]]))
    return "passed and batched"


def outcomes(client, cases):
    counts, wrong = Counter(), {}
    for model in client.models():
        try:
            counts[outcome(client, model, cases[model.name])] += 1
        except (AssertionError, convserve.Error) as error:
            wrong[model.name] = " ".join(str(error).split())[:300]
    assert not wrong, "\n".join(f"{name}: {text}" for name, text in wrong.items())
    assert counts.total() == len(cases)
    return counts


def stated(row):
    return int(re.findall(rf"^\| {row} \| ([\d,]+) \|", MANUAL, re.M | re.I)[0].replace(",", ""))


def test_on_tensors(serve, sources, device):
    cases = {source.name: prepared(source, False) for source in sources}
    client = serve({name: case.model for name, case in cases.items()}, device=device)
    counts = outcomes(client, cases)
    print(counts)
    rows = {row: f"Refused: {row}" if row in LIMITS else row for row in counts}
    assert counts == {row: stated(text) for row, text in rows.items()}

    served = [cases[model.name].model for model in client.models() if not model.error]
    assert {node.op_type for model in served for node in model.graph.node} == CLAIMED


def test_on_constants(serve, sources):
    cases = {source.name: prepared(source, True) for source in sources}
    counts = outcomes(serve({name: case.model for name, case in cases.items()}), cases)
    assert counts["passed"] >= stated("passed") + stated("passed and batched")
