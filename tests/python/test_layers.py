"""Linear layers, norms, losses and gated DeltaNet beside PyTorch's own."""

from functools import partial

import gguf
import numpy as np
import pytest
import reference
import safetensors.torch
import tilec
import torch
from reference import DEVICE, check, randn
from tilec._operators import losses
from torch.nn import functional

WIDTH = 64  # each set of sizes may cost a compilation, so most tests share these
ROWS = (2, 12)

# ---- Linear layers


@pytest.mark.parametrize("rows", [ROWS, ()])
def test_linear(rows):
    inputs = [randn(*rows, WIDTH), randn(WIDTH, WIDTH), randn(WIDTH)]
    check(tilec.linear, functional.linear, inputs, gradients=bool(rows))


def test_linear_follows_autocast():
    inputs = [randn(*ROWS, WIDTH), randn(WIDTH, WIDTH), randn(WIDTH)]
    with torch.autocast(DEVICE.type, torch.float16):
        y = tilec.linear(*(x.float() for x in inputs))
    reference.assert_accurate([y], functional.linear, inputs)


def check_quantized(weight, values):
    def plain(x):
        return functional.linear(x, torch.as_tensor(values).to(x))

    check(lambda x: tilec.linear(x, weight), plain, [randn(2, 1, values.shape[1])], False)


@pytest.fixture(scope="module")
def gguf_tensors(tmp_path_factory):
    path = tmp_path_factory.mktemp("gguf") / "weights.gguf"
    writer, values = gguf.GGUFWriter(path, "llama"), np.random.default_rng(0).normal(size=(24, 64))
    for name in ("Q4_0", "MXFP4", "BF16", "Q4_1"):
        kind = gguf.GGMLQuantizationType[name]
        writer.add_tensor(name, gguf.quantize(values.astype(np.float32), kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return {tensor.name: tensor for tensor in gguf.GGUFReader(path).tensors}


@pytest.mark.parametrize("name", ["Q4_0", "MXFP4", "BF16"])
def test_linear_takes_a_gguf_tensor(gguf_tensors, name):
    tensor = gguf_tensors[name]
    check_quantized(tensor, gguf.dequantize(tensor.data, tensor.tensor_type))


def test_quantized_weights_take_many_rows_of_float32(gguf_tensors):
    tensor, x = gguf_tensors["Q4_0"], randn(3, 3, WIDTH, dtype=torch.float32, grad=True)
    y = tilec.linear(x, tilec.weight_from_gguf(tensor).to(DEVICE))
    values = torch.tensor(gguf.dequantize(tensor.data, tensor.tensor_type), device=DEVICE)
    torch.testing.assert_close(y, x @ values.T)
    with pytest.raises(tilec.UnsupportedError, match="Q4_0 weights .* not for 'input'"):
        y.sum().backward()
    with pytest.raises(tilec.UnsupportedError, match="GGUF's Q4_1"):
        tilec.linear(x, gguf_tensors["Q4_1"])


def packed(codes, order=range(8)):
    """Eight of the last axis to a word."""
    words = sum(codes[:, column::8] << 4 * place for place, column in enumerate(order))
    return words.to(torch.int32)


def checkpoint(format):
    """Its tensors, and the weights that they stand for. The last group is short."""
    inputs, outputs, group = 192, 16, torch.arange(192) // 128
    if format == "FP8_BLOCKS":
        codes, scales = torch.randn(outputs, inputs).to(torch.float8_e4m3fn), torch.rand(1, 2)
        return {".weight": codes, ".weight_scale_inv": scales}, codes.float() * scales[:, group]
    if format == "MXFP4":
        codes, exponents = (
            torch.randint(16, (outputs, 6, 32)),
            torch.randint(124, 128, (outputs, 6)),
        )
        sizes = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6])
        values = torch.cat([sizes, -sizes])[codes] * 2.0 ** (exponents[..., None] - 127)
        blocks = codes[..., ::2] | codes[..., 1::2] << 4
        return {"_blocks": blocks.byte(), "_scales": exponents.byte()}, values.flatten(1)
    codes, zeros = torch.randint(16, (inputs, outputs)), torch.randint(1, 16, (2, outputs))
    scales = torch.rand(2, outputs).half()
    if format == "AWQ":
        order = (0, 2, 4, 6, 1, 3, 5, 7)
        tensors = {".qweight": packed(codes, order), ".qzeros": packed(zeros, order)}
    else:
        tensors = {
            ".qweight": packed(codes.T).T,
            ".qzeros": packed(zeros - 1),
            ".g_idx": group.int(),
        }
    return tensors | {".scales": scales}, ((codes - zeros[group]) * scales[group].float()).T


@pytest.mark.parametrize("format", ["AWQ", "GPTQ", "FP8_BLOCKS", "MXFP4"])
def test_linear_takes_a_layer_of_a_safetensors_file(format, tmp_path):
    tensors, values = checkpoint(format)
    path = tmp_path / "model.safetensors"
    safetensors.torch.save_file({f"up{n}": x.contiguous() for n, x in tensors.items()}, path)
    with safetensors.safe_open(path, "pt") as file:
        weight = tilec.weight_from_safetensors(file, "up", DEVICE)
        with pytest.raises(tilec.ArgumentError, match="no tensor 'down.weight'"):
            tilec.weight_from_safetensors(file, "down")
    assert (weight.format, weight.group_size, weight.g_idx) == (format, 128, None)
    check_quantized(weight, values)


# ---- Norms


def check_both(name, call, inputs):
    check(partial(call, getattr(tilec, name)), partial(call, getattr(functional, name)), inputs)


def test_rms_norm():
    inputs = [randn(*ROWS, WIDTH), randn(WIDTH)]
    check_both("rms_norm", lambda f, x, weight: f(x, (WIDTH,), weight, 1e-5), inputs)


def test_rms_norm_has_pytorchs_epsilon():
    x = randn(*ROWS, WIDTH) / 4096
    torch.testing.assert_close(tilec.rms_norm(x, WIDTH), functional.rms_norm(x, (WIDTH,)))


def test_layer_norm_over_two_axes():
    inputs = [randn(*ROWS, 2, WIDTH // 2), randn(2, WIDTH // 2), randn(2, WIDTH // 2)]
    check_both("layer_norm", lambda f, x, *rest: f(x, x.shape[-2:], *rest), inputs)


@pytest.mark.parametrize("format", [torch.contiguous_format, torch.channels_last])
def test_group_norm(format):
    x = randn(2, 16, 4, 8).contiguous(memory_format=format)
    inputs = [x, randn(16), randn(16)] if format == torch.channels_last else [x]
    check_both("group_norm", lambda f, x, *rest: f(x, 4, *rest), inputs)
    assert tilec.group_norm(x, 4).is_contiguous(memory_format=format)


# ---- Losses


def targets(classes):
    target = torch.randint(classes, ROWS, device=DEVICE)
    target[0, 3] = -100
    return target


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
def test_cross_entropy(reduction):
    target, weight = targets(WIDTH), randn(WIDTH).abs()

    def plain(x):
        return functional.cross_entropy(x.mT, target, weight.to(x), reduction=reduction)

    for ours in (lambda x: x, lambda x: x.mT):
        loss = partial(tilec.cross_entropy, target=target, weight=weight, reduction=reduction)
        check(lambda x, f=ours, loss=loss: loss(f(x)), plain, [randn(*ROWS, WIDTH)])


def test_linear_cross_entropy_in_several_slices(monkeypatch):
    monkeypatch.setattr(losses, "_SLICE_ELEMENTS", 1)
    target = targets(320)

    def plain(x, w):
        return functional.cross_entropy((x @ w.T).mT, target)

    inputs = [randn(*ROWS, WIDTH), randn(320, WIDTH) / 8]
    check(partial(tilec.linear_cross_entropy, target=target), plain, inputs)


# ---- Gated DeltaNet


def delta_rule(q, k, v, g, beta, state):
    q, k = (functional.normalize(x, dim=-1).repeat_interleave(2, -2) for x in (q, k))
    outputs = []
    for qt, kt, vt, gt, bt in zip(*(x.unbind(2) for x in (q, k, v, g, beta))):
        state = state * gt.exp()[..., None, None]
        change = bt[..., None] * (vt - (kt[..., None] * state).sum(-2))
        state = state + kt[..., None] * change[..., None, :]
        outputs.append((qt[..., None] * state).sum(-2) * q.shape[-1] ** -0.5)
    return torch.stack(outputs, 2), state


def delta_rule_inputs(tokens):
    q, k, v = (randn(2, 1, tokens, heads, 32) for heads in (1, 1, 2))
    g, beta = -randn(2, 1, tokens, 2).abs() / 4, randn(2, 1, tokens, 2).sigmoid()
    return [q, k, v, g, beta, randn(2, 1, 2, 32, 32)]


@pytest.mark.parametrize("tokens", [2, 70])
def test_gated_delta_rule(tokens):
    inputs = delta_rule_inputs(tokens)
    inputs[0].requires_grad_()
    results = tilec.gated_delta_rule(*inputs[:5], None, inputs[5], True, True)
    for place, result in enumerate(results):
        reference.assert_accurate([result.half()], lambda *x, i=place: delta_rule(*x)[i], inputs)
    with pytest.raises(tilec.UnsupportedError, match="gated_delta_rule has no gradient"):
        results[0].sum().backward()


# ---- All of them


def test_they_compile_whole_with_dynamic_sizes():
    def loss(x, w, gain, target):
        x = tilec.layer_norm(tilec.linear(x, w, gain), WIDTH, gain, gain)
        x = tilec.group_norm(tilec.rms_norm(x, WIDTH, gain).view(2, 16, -1), 4).view(x.shape)
        return tilec.cross_entropy(x, target) + tilec.linear_cross_entropy(x, w, target)

    torch.compiler.reset()
    whole = torch.compile(loss, fullgraph=True, dynamic=True, backend="aot_eager")
    inputs, target = [randn(*ROWS, WIDTH), randn(WIDTH, WIDTH) / 8, randn(WIDTH)], targets(WIDTH)
    one = torch.ones((), device=DEVICE)
    both = [reference.results(partial(f, target=target), inputs, one) for f in (whole, loss)]
    torch.testing.assert_close(*both)


def test_no_rows():
    x, w = randn(0, WIDTH, grad=True), randn(WIDTH, WIDTH, grad=True)
    tilec.rms_norm(tilec.linear(x, w, w[0]), WIDTH, w[1]).sum().backward()
    assert x.grad.shape == x.shape and torch.equal(w.grad, torch.zeros_like(w))


X, TARGET = randn(4, 4, 4), torch.zeros(4, 4, dtype=torch.int64, device=DEVICE)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tilec.linear(X, randn(3, 5)), r"'weight' must be \[outputs, 4\], not \[3, 5\]"),
        (lambda: tilec.linear(X, X[0].float()), "'input' is torch.float16, but 'weight'"),
        (lambda: tilec.linear(np.ones(4), X[0]), "'input' must be a tensor of PyTorch's"),
        (lambda: tilec.linear(X, tilec.QuantizedWeight("Q2_K", X)), "format 'Q2_K'"),
        (lambda: tilec.rms_norm(X.double(), 4), "'input' must be float16, bfloat16 or float32"),
        (lambda: tilec.layer_norm(X, (3, 4)), r"'normalized_shape' is \[3, 4\]"),
        (lambda: tilec.layer_norm(X, 4, bias=X), r"'bias' must be \[4\]"),
        (lambda: tilec.group_norm(X, 3), "must divide 4 channels"),
        (lambda: tilec.cross_entropy(X, TARGET), "could be on axis 1 or on the last"),
        (lambda: tilec.cross_entropy(X[0], TARGET), "'target' is"),
        (lambda: tilec.cross_entropy(X, X), "not probabilities"),
        (lambda: tilec.cross_entropy(X[0], TARGET[0], label_smoothing=0.1), "label_smoothing"),
        (lambda: tilec.linear_cross_entropy(X, X[0], TARGET, reduction="max"), "'reduction'"),
        (lambda: tilec.gated_delta_rule(X, X, X, X, X), r"'g' must be \[4, 4\]"),
    ],
)
def test_bad_arguments_are_refused(call, message):
    with pytest.raises(tilec.ArgumentError, match=message):
        call()
