"""Compiling ahead, and the notice when that was not done."""

import os
import pty
import subprocess
import sys

import pytest
import tilec
import torch
from reference import DEVICE, attention, randn

SCALE = "kernel scale(x: f32[N], out y: f32[N]) grid(i: N) { y[i] = 2 * x[i]; }"


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.scale = torch.nn.BatchNorm1d(8), tilec.compile(SCALE)

    def forward(self, x):
        self.doubled = self.scale(x.flatten(), torch.ones(x.numel(), device=DEVICE))
        q = self.norm(x + 0 * torch.rand_like(x)).half()[:, :, None]
        return {"out": tilec.flash_attn_func(q, q, q)}


def test_warming_up_leaves_nothing_to_compile_and_no_trace(monkeypatch):
    model, x = Model().to(DEVICE), randn(2, 8, 16, dtype=torch.float32)
    generator = torch.get_rng_state()
    tilec.warm_up(model, {"x": x})
    assert torch.equal(torch.get_rng_state(), generator) and model.norm.weight.grad is None
    assert not model.norm.running_mean.any() and not model.doubled.any()

    compiles = []
    monkeypatch.setattr(os, "isatty", lambda _: True)
    monkeypatch.setattr(tilec._stalls, "_watch", compiles.append)
    out = model(x)["out"]
    out.backward(torch.ones_like(out))
    assert compiles == [] and torch.equal(model.doubled, 2 * x.flatten())
    q = model.norm(x)[:, :, None]
    torch.testing.assert_close(out.float(), attention(q, q, q), rtol=0, atol=1e-2)
    tilec.compile(SCALE)(x.flatten())
    assert compiles


def test_warming_up_leaves_to_pytorch_what_enable_does():
    q, made = randn(1, 1, 4, 520, dtype=torch.float32), []
    attend = torch.nn.functional.scaled_dot_product_attention
    with tilec.simulator(), tilec.enable(even_if_slower=True):
        tilec.warm_up(lambda: made.append(attend(q, q, q)), ())
    assert torch.equal(made[0], attend(q, q, q))


def test_warming_up_raises_what_the_call_would():
    q = randn(1, 4, 1, 520)
    with pytest.raises(tilec.ArgumentError, match="above 512"):
        tilec.warm_up(tilec.flash_attn_func, (q, q, q))


@pytest.mark.simulator
@pytest.mark.parametrize(
    ("patience", "terminal", "notices"), [(0, True, 1), (0, False, 0), (1e6, True, 0)]
)
def test_the_notice_comes_once_and_only_at_a_terminal(patience, terminal, notices):
    program = (
        f"import numpy, tilec; tilec._stalls._watch = tilec._stalls.Watch({patience})\n"
        f"for _ in range(2): tilec.compile({SCALE!r})(numpy.ones(4, 'f'))\n"
        "import sys; print('done', file=sys.stderr)"
    )
    reader, writer = pty.openpty() if terminal else os.pipe()
    subprocess.run([sys.executable, "-c", program], stderr=writer, check=True)
    said = b""
    while b"done" not in said:
        said += os.read(reader, 4096)
    os.close(reader), os.close(writer)
    assert said.count(b"tilec: compiling") == notices
