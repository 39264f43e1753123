"""tilec.enable() against the same calls without it."""

import os
import subprocess
import sys

import pytest
import tilec
import torch
import torch.nn.functional as F
from reference import DEVICE, D, randn, results
from torch._dynamo.backends.common import aot_autograd
from torch.nn.attention import SDPBackend, sdpa_kernel

F32 = torch.float32


def reasons():
    return [route.reason for route in tilec.report(quiet=True, clear=True)]


def assert_served(run):
    wanted = run()
    reasons()
    with tilec.simulator(), tilec.enable(even_if_slower=True):
        actual = run()
    assert set(reasons()) == {None}
    torch.testing.assert_close(actual, wanted, rtol=0, atol=1e-5)


def operands(**options):
    return [randn(2, 2, 24, D, **{"dtype": F32} | options) for _ in range(3)]


@pytest.mark.parametrize("form", ["plain", "grouped", "three axes", "broadcast"])
def test_attention_and_its_gradients(form):
    q, k, v = operands()
    inputs = {
        "plain": (q, k, v),
        "grouped": (q, k[:, :1], v[:, :1]),
        "three axes": (q[0], k[0], v[0]),
        "broadcast": (q, k[:1], v[:1]),
    }[form]

    def attend(*inputs):
        return F.scaled_dot_product_attention(*inputs, scale=0.2, enable_gqa=form == "grouped")

    dout = torch.randn_like(inputs[0])
    assert_served(lambda: results(attend, inputs, dout))


@pytest.mark.filterwarnings("ignore:.*nested tensors")
@pytest.mark.parametrize("mode", [torch.enable_grad, torch.no_grad, torch.inference_mode])
def test_modules_and_their_fast_paths(mode):
    layer = torch.nn.TransformerEncoderLayer(2 * D, 2, 16, batch_first=True, device=DEVICE).eval()
    encoder = torch.nn.TransformerEncoder(layer, 1).eval()
    x, padding = randn(2, 24, 2 * D, dtype=F32), torch.zeros(2, 24, dtype=torch.bool, device=DEVICE)
    padding[1, 15:] = True
    with mode():
        assert_served(lambda: layer.self_attn(x, x, x, need_weights=False)[0])
        assert_served(lambda: layer(x, src_key_padding_mask=padding))
        assert_served(lambda: encoder(x, src_key_padding_mask=padding))


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
def test_a_compiled_function_follows_the_switch(mode):
    inputs, graphs = operands(grad=mode is torch.enable_grad), []

    def keep(graph, _):
        graphs.append("tilec.attention" in graph.code)
        return graph

    backend = aot_autograd(fw_compiler=keep)
    attend = torch.compile(
        lambda *x: F.scaled_dot_product_attention(*x), backend=backend, fullgraph=True
    )
    with mode():
        assert_served(lambda: attend(*inputs))
        attend(*inputs)
    assert graphs == [False, True, False]


def test_the_rest_goes_to_pytorch_with_a_reason(capsys):
    q, k, v = operands()
    module = torch.nn.MultiheadAttention(D, 2, batch_first=True, device=DEVICE).eval()
    attend, x, large = F.scaled_dot_product_attention, q[0], randn(1, 1, 4, 520, dtype=F32)
    calls = {
        "float32": lambda: attend(q.double(), k.double(), v.double()),
        "larger than 512": lambda: attend(large, large, large),
        "negated": lambda: attend(q, k, v._neg_view()),
        "empty": lambda: attend(q[:0], k[:0], v[:0]),
        "dropout_p": lambda: attend(q, k, v, dropout_p=1.0),
        "torch.func": lambda: torch.func.grad(lambda q: attend(q, k, v).sum())(q),
        "math": sdpa_kernel(SDPBackend.MATH)(lambda: attend(q, k, v)),
        "need_weights": torch.no_grad()(lambda: module(x, x, x)),
    }
    for cause, call in calls.items():
        wanted = call()
        with tilec.simulator(), tilec.enable(even_if_slower=True):
            torch.testing.assert_close(call(), wanted, rtol=0, atol=0, equal_nan=True)
        tilec.report(clear=True)
        assert cause in capsys.readouterr().out.partition("-> PyTorch: ")[2]
    with tilec.simulator(), tilec.enable(), pytest.raises(RuntimeError) as raised:
        attend(q, k[..., :8], v)
    assert not isinstance(raised.value, tilec.Error)


@pytest.mark.parametrize(
    "form", ["causal", "mask", "bias", "grouped", "one query", "one key batch", "other values"]
)
def test_inference(form):
    q, k, v = operands()
    bias = randn(2, 1, 24, 24, dtype=F32)
    inputs, options = {
        "causal": ((q[:, :, :20], k, v), {"is_causal": True, "scale": 0.3}),
        "mask": ((q, k, v, bias[0, 0] > -1), {}),
        "bias": ((q.transpose(0, 1), k, v, bias), {}),
        "grouped": ((q, k[:, :1], v[:, :1]), {"enable_gqa": True}),
        "one query": ((q[:, :, :1], k, v, bias[:, :, :1] > -1), {}),
        "one key batch": ((q, k[:1], v[:1]), {}),
        "other values": ((q, k, v[..., :16]), {}),
    }[form]
    assert_served(lambda: F.scaled_dot_product_attention(*inputs, **options))


@pytest.mark.parametrize("fault", ["mask", "heads", "groups", "types"])
def test_invalid_inference_gets_pytorchs_own_error(fault):
    q, k, v = operands()
    inputs, options = {
        "mask": ((q, k, v, randn(5, 24) > 0), {}),
        "heads": ((q.repeat(1, 2, 1, 1), k, v), {}),
        "groups": ((q[:, [0, 1, 0]], k, v), {"enable_gqa": True}),
        "types": ((q, k.half(), v.half()), {}),
    }[fault]
    with pytest.raises(RuntimeError) as wanted:
        F.scaled_dot_product_attention(*inputs, **options)
    with tilec.simulator(), tilec.enable(even_if_slower=True), pytest.raises(RuntimeError) as got:
        F.scaled_dot_product_attention(*inputs, **options)
    assert str(got.value) == str(wanted.value)


def test_blocks_nest_and_cpu_tensors_stay_with_pytorch():
    inputs = [x.cpu() for x in operands()]

    def call():
        reasons()
        F.scaled_dot_product_attention(*inputs)
        return reasons()

    with tilec.enable():
        with tilec.disable():
            assert call() == []
        with tilec.enable():
            pass
        assert call() == ["CPU tensors stay there outside tilec.simulator"]
    assert call() == []


def launch(*words, **variables):
    command = [sys.executable, "-m", "tilec.launch", *words]
    return subprocess.run(
        command, env=os.environ | variables, capture_output=True, text=True, check=False
    )


def test_the_launcher_leaves_a_program_its_own_start(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("OWN = True")
    (tmp_path / "program.py").write_text(
        "import importlib.util, sitecustomize, sys\n"
        "print(__name__, sys.argv[1:], 'torch' in sys.modules, sitecustomize.OWN,\n"
        "      bool(importlib.util.find_spec('flash_attn')))\n"
        "sys.exit(3)"
    )
    path = os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")])
    for program in ([tmp_path / "program.py"], ["-m", "program"]):
        done = launch(*program, "--report", "-m", PYTHONPATH=path)
        assert (done.returncode, done.stdout) == (
            3,
            "__main__ ['--report', '-m'] False True True\n",
        )
    assert "gfx9" in launch("--simulator", "--target=gfx9", "program.py").stderr
