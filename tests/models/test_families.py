"""Small forms of the families of networks that the README lists, as exporters spell them.

Each must match ONNX Runtime and be batched, with an open batch and with a batch of 1. A shape's
first size is written as 0 or -1 where it counts the samples.
"""

import numpy as np
import pytest

INTEGERS = """int64 i0={0}, int64 i1={1}, int64 i2={2}, int64[1] l0={0}, int64[1] l1={1},
    int64[1] l2={2}, int64[1] l3={3}, int64[1] l4={4}, int64[1] last={-1},
    int64[1] end={99999999999},
    int64[2] hw={2,3}, float one={1}, float two={2}, float half={0.5}, float root={1.4142135},
    float tiny={0.00001}"""

# Each is the inputs, the outputs, constants beside those above, and the nodes.
FAMILIES = {
    "shufflenet": (
        "float[N,8,6,6] x, float[4,4,1,1] W0, float[4,1,3,3] W1",
        "float[N,8] y",
        "int64[5] groups={-1,2,4,6,6}, int64[4] back={-1,8,6,6}",
        """a, b = Split<axis=1, num_outputs=2>(x)
        c = Conv(b, W0) d = Conv<group=4, pads=[1,1,1,1]>(c, W1) e = Concat<axis=1>(a, d)
        f = Reshape(e, groups) g = Transpose<perm=[0,2,1,3,4]>(f) h = Reshape(g, back)
        y = ReduceMean<keepdims=0>(h, hw)""",
    ),
    "convnext": (
        """float[N,8,6,5] x, float[8,1,5,5] W0, float[8] S, float[8] B, float[8,32] W1,
        float[32] B1, float[32,8] W2, float[8] G""",
        "float[N,8,6,5] y",
        "",
        """a = Conv<group=8, pads=[2,2,2,2]>(x, W0) b = Transpose<perm=[0,2,3,1]>(a)
        c = LayerNormalization(b, S, B) d = MatMul(c, W1) e = Add(B1, d)
        f = Div(e, root) g = Erf(f) h = Add(g, one) i = Mul(e, h) j = Mul(i, half)
        k = MatMul(j, W2) l = Mul(G, k) m = Transpose<perm=[0,3,1,2]>(l) y = Add(m, x)""",
    ),
    # With CLIP's quick GELU, and layer norm as it was written before opset 17.
    "vit": (
        """float[N,3,8,8] x, float[8,3,4,4] W0, float[1,1,8] T, float[1,5,8] P, float[8,24] W1,
        float[8,8] W2""",
        "float[N,8] y",
        "int64[3] flat={0,8,4}, int64[5] heads={0,5,3,2,4}, int64[3] whole={0,5,8}, "
        "float quick={1.702}",
        """a = Conv<strides=[4,4]>(x, W0) b = Reshape(a, flat) c = Transpose<perm=[0,2,1]>(b)
        n = Shape<end=1>(x) each = Concat<axis=0>(n, l1, l1) token = Expand(T, each)
        d = Concat<axis=1>(token, c) e = Add(d, P)
        mean = ReduceMean(e, last) f = Sub(e, mean) square = Pow(f, two)
        variance = ReduceMean(square, last) safe = Add(variance, tiny) size = Sqrt(safe)
        g = Div(f, size) h = MatMul(g, W1) i = Reshape(h, heads) j = Transpose<perm=[2,0,3,1,4]>(i)
        q = Gather(j, i0) k = Gather(j, i1) v = Gather(j, i2) t = Transpose<perm=[0,1,3,2]>(k)
        l = MatMul(q, t) m = Mul(l, half) o = Softmax(m) p = MatMul(o, v)
        r = Transpose<perm=[0,2,1,3]>(p) s = Reshape(r, whole) u = MatMul(s, W2)
        steep = Mul(u, quick) gate = Sigmoid(steep) w = Mul(u, gate) z = Add(w, e)
        y = Gather<axis=1>(z, i0)""",
    ),
    "swin": (
        "float[N,4,4,6] x, float[6,6] W0, float[1,4,4,4] Mask, float[9] Bias",
        "float[N,4,4,6] y",
        """int64[6] grid={-1,2,2,2,2,6}, int64[3] windows={-1,4,6}, int64[4] masked={-1,4,4,4},
        int64[3] scores={-1,4,4}, int64[4] back={-1,4,4,6},
        int64[4,4] offsets={4,3,1,0,5,4,2,1,7,6,4,3,8,7,5,4}""",
        """top = Slice(x, l0, l1, l1) rest = Slice(x, l1, end, l1) a = Concat<axis=1>(rest, top)
        b = Reshape(a, grid) c = Transpose<perm=[0,1,3,2,4,5]>(b) d = Reshape(c, windows)
        q = MatMul(d, W0) k = Transpose<perm=[0,2,1]>(d) e = MatMul(q, k)
        bias = Gather(Bias, offsets) f = Add(e, bias) g = Reshape(f, masked) h = Add(g, Mask)
        i = Reshape(h, scores) j = Softmax(i) l = MatMul(j, d)
        m = Reshape(l, grid) o = Transpose<perm=[0,1,3,2,4,5]>(m) y = Reshape(o, back)""",
    ),
    # MobileViT's patches, which put the channels with the samples, and SegFormer's way back.
    "mobilevit": (
        "float[N,3,4,4] x, float[3,3] W0",
        "float[N,3,8,8] y",
        """int64[4] cut={-1,2,2,2}, int64[4] parted={-1,3,4,4}, int64[3] tokens={-1,4,3},
        int64[4] back={-1,4,4,3}, int64[2] size={8,8}""",
        """a = Reshape(x, cut) b = Transpose<perm=[0,2,1,3]>(a) c = Reshape(b, parted)
        d = Transpose<perm=[0,3,2,1]>(c) e = Reshape(d, tokens) f = MatMul(e, W0)
        g = Reshape(f, back) h = Transpose<perm=[0,3,1,2]>(g)
        n = Shape<end=2>(h) sizes = Concat<axis=0>(n, size)
        y = Resize<mode="linear">(h, "", "", sizes)""",
    ),
    "resnest": (
        "float[N,8,5,5] x, float[8,4,1,1] W0",
        "float[N,4,5,5] y",
        "int64[5] radix={0,2,4,5,5}, int64[4] pairs={0,1,2,4}, int64[5] gates={0,2,4,1,1}",
        """a = Reshape(x, radix) b = ReduceSum<keepdims=0>(a, l1) c = ReduceMean(b, hw)
        d = Conv(c, W0) e = Reshape(d, pairs) f = Transpose<perm=[0,2,1,3]>(e)
        g = Softmax<axis=1>(f) h = Reshape(g, gates) i = Mul(a, h)
        y = ReduceSum<keepdims=0>(i, l1)""",
    ),
    "ecanet": (
        "float[N,8,5,5] x, float[1,1,3] W0",
        "float[N,8,5,5] y",
        "int64[3] line={0,1,8}, int64[4] gates={0,8,1,1}",
        """a = GlobalAveragePool(x) b = Reshape(a, line) c = Conv<pads=[1,1]>(b, W0)
        d = Sigmoid(c) e = Reshape(d, gates) s = Shape(x) f = Expand(e, s) y = Mul(x, f)""",
    ),
    "gem": (
        "float[N,8,5,5] x, float[1] V",
        "float[N,8] y",
        "",
        """a = Clip(x, tiny) b = Pow(a, V) c = GlobalAveragePool(b) r = Reciprocal(V) d = Pow(c, r)
        e = Flatten(d) f = ReduceL2(e, l1) g = Clip(f, tiny) s = Shape(e) h = Expand(g, s)
        y = Div(e, h)""",
    ),
    "yolov5": (
        "float[N,3,8,8] x, float[12,6,1,1] W0, float[1,1,4,4,2] Grid",
        "float[N,32,6] y",
        "int64[2] twos={2,2}, int64[2] zeros={0,0}, int64[2] odd={1,0}, int64[2] ends={99,99}, "
        "int64[5] anchors={0,2,6,4,4}, int64[3] parts={2,2,2}, int64[3] rows={0,-1,6}",
        """even = Slice(x, zeros, ends, hw, twos) next = Slice(x, odd, ends, hw, twos)
        a = Concat<axis=1>(even, next) b = Conv(a, W0) c = Reshape(b, anchors)
        d = Transpose<perm=[0,1,3,4,2]>(c) e = Sigmoid(d) xy, wh, scores = Split<axis=4>(e, parts)
        f = Add(xy, Grid) g = Pow(wh, two) h = Concat<axis=4>(f, g, scores) y = Reshape(h, rows)""",
    ),
    # NanoDet's distributions are the same, with a product in place of the convolution.
    "yolov8_with_top_k": (
        "float[N,15,6] x, float[1,3,1,1] Bins",
        "float[N,4,4] boxes, float[N,4] best, int64[N,4] classes",
        "int64[2] parts={12,3}, int64[4] sides={0,4,3,6}, int64[3] four={0,4,6}, "
        "int64[3] wide={1,1,4}",
        """a, scores = Split<axis=1>(x, parts) b = Reshape(a, sides)
        c = Transpose<perm=[0,2,1,3]>(b)
        d = Softmax<axis=1>(c) e = Conv(d, Bins) f = Reshape(e, four) g = Transpose<perm=[0,2,1]>(f)
        h = Transpose<perm=[0,2,1]>(scores) i = Flatten(h) best, places = TopK(i, l4)
        classes = Mod(places, l3) rows = Div(places, l3) j = Unsqueeze(rows, last) k = Tile(j, wide)
        boxes = GatherElements<axis=1>(g, k)""",
    ),
    # y[..., :2] = exp(y[..., :2]), as the dynamo exporter writes it.
    "yolox": (
        "float[N,6,5] x",
        "float[N,6,5] y",
        "int64[2,1] places={0,1}",
        """a = Slice(x, l0, l2, l2) b = Exp(a) c = Transpose<perm=[2,1,0]>(b)
        d = Transpose<perm=[2,1,0]>(x) e = ScatterND(d, places, c)
        y = Transpose<perm=[2,1,0]>(e)""",
    ),
    # The older exporter writes the same with a tuple for each element.
    "yolox_by_tuples": (
        "float[N,6,5] x",
        "float[N,6,5] y",
        "int64 six={6}, int64[2] inner={1,2}, int64[3] row={1,6,1}, int64[1,1,2] columns={3,1}",
        """a = Slice(x, l0, l2, l2) b = Exp(a) s = Shape(b) n = Gather(s, i0)
        c = Range(i0, n, i1) d = Unsqueeze(c, inner) e = Expand(d, s) f = Unsqueeze(e, l3)
        g = Range(i0, six, i1) h = Reshape(g, row) i = Expand(h, s) j = Unsqueeze(i, l3)
        k = Expand(columns, s) l = Unsqueeze(k, l3) m = Concat<axis=3>(f, j, l)
        y = ScatterND(x, m, b)""",
    ),
    # Attention over [T, N, C] and [N * heads, T, D], and positions from a mask.
    "detr": (
        "float[N,4,2,3] x, float[5,1,4] Queries, float[4,4] W0",
        "float[N,5,4] y",
        "int64[3] flat={0,4,6}, int64[3] heads={0,-1,2}, int64[3] whole={5,-1,4}",
        """a = Reshape(x, flat) s = Shape(a) mask = ConstantOfShape<value=float[1]{1}>(s)
        places = CumSum(mask, i2) waves = Sin(places) b = Add(a, waves)
        c = Transpose<perm=[2,0,1]>(b)
        n = Shape<end=1>(x) each = Concat<axis=0>(l1, n, l1) d = Tile(Queries, each)
        e = Reshape(d, heads) q = Transpose<perm=[1,0,2]>(e) f = Reshape(c, heads)
        k = Transpose<perm=[1,2,0]>(f) v = Transpose<perm=[1,0,2]>(f) g = MatMul(q, k)
        h = Softmax(g) i = MatMul(h, v) j = Transpose<perm=[1,0,2]>(i) l = Reshape(j, whole)
        m = MatMul(l, W0) y = Transpose<perm=[1,0,2]>(m)""",
    ),
    "unet_with_norms": (
        "float[N,4,6,6] x, float[4] S, float[4] B, float[2] S1, float[2] B1, float[4,2,2,2] W0",
        "float[N,2,12,12] y",
        "int64[3] groups={0,2,-1}",
        """a = InstanceNormalization(x, S, B) b = Relu(a) c = Reshape(b, groups)
        d = InstanceNormalization(c, S1, B1) s = Shape(b) e = Reshape(d, s)
        y = ConvTranspose<strides=[2,2]>(e, W0)""",
    ),
    "deeplab": (
        "float[N,3,6,6] x, float[5,3,3,3] W0",
        "int64[N,12,12] mask, bool[N,12,12] background",
        "float[4] twice={1,1,2,2}",
        """a = Conv<dilations=[2,2], pads=[2,2,2,2]>(x, W0) b = Resize<mode="linear">(a, "", twice)
        mask = ArgMax<axis=1, keepdims=0>(b) background = Equal(mask, i0)""",
    ),
    "pixel_shuffle": (
        "float[N,3,4,5] x, float[12,3,3,3] W0",
        "float[N,3,8,10] y",
        "float[4] twice={1,1,2,2}",
        """a = Conv<pads=[1,1,1,1]>(x, W0) b = DepthToSpace<blocksize=2, mode="CRD">(a)
        c = Resize<mode="cubic">(x, "", twice) y = Add(b, c)""",
    ),
    "text_recogniser": (
        "float[N,3,4,12] x, float[6,3,4,3] W0, float[6,7] W1",
        "float[N,5,7] y",
        "",
        """a = com.microsoft.FusedConv<activation="HardSigmoid", activation_params=[0.2,0.5]>(x, W0)
        b = Squeeze(a, l2) c = AveragePool<kernel_shape=[2], strides=[2]>(b)
        d = Transpose<perm=[0,2,1]>(c) e = MatMul(d, W1) y = Softmax(e)""",
    ),
    "from_tensorflow": (
        "float[N,4,6,3] x, float[5,3,3,3] W0",
        "float[N,4,8,5] y",
        "float[4] twice={1,2,2,1}",
        """a = Transpose<perm=[0,3,1,2]>(x) b = Conv(a, W0) c = Transpose<perm=[0,2,3,1]>(b)
        y = Resize<mode="linear">(c, "", twice)""",
    ),
}


@pytest.fixture(scope="module")
def models(kit):
    texts = {
        name: f"({inputs}) => ({outputs}) <{', '.join(filter(None, [INTEGERS, own]))}> {{{nodes}}}"
        for name, (inputs, outputs, own, nodes) in FAMILIES.items()
    }
    return {
        f"{name}_{batch}": kit.model(text.replace("[N,", f"[{batch},"))
        for name, text in texts.items()
        for batch in ("N", 1)
    }


@pytest.fixture(scope="module")
def client(serve, models, device):
    return serve(models, device=device)


@pytest.mark.parametrize("name", FAMILIES)
def test_it_matches_onnx_runtime_in_batches(kit, client, models, name):
    inputs = kit.inputs(models[f"{name}_N"], N=3)
    expected = kit.run(models[f"{name}_N"], inputs)
    listing = {model.name: model for model in client.models()}
    for served in f"{name}_N", f"{name}_1":
        assert (listing[served].error, listing[served].unbatched_reason) == ("", "")
        kit.assert_close(client.run(served, inputs), expected)
    assert all(np.any(y[0] != y[1]) for y in expected.values())
