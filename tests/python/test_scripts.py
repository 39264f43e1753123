"""Scripts of transformers and diffusers that know nothing of tilec, against their stock results."""

import runpy
import subprocess
import sys
from pathlib import Path

import pytest
import tilec
import torch
import transformers
from reference import DEVICE

PROGRAM = Path(__file__).parents[2] / "bench" / "gpu" / "model_scripts.py"
build = runpy.run_path(str(PROGRAM))["build"]


def assert_matches(actual, wanted):
    """In float32 throughout. Rounding attention to float16 would cost about 1e-3."""
    for ours, stock in zip(actual, wanted, strict=True):
        assert (ours - stock).norm() <= 2e-5 * stock.norm()


@pytest.mark.simulator
def test_through_the_launcher(tmp_path):
    command = [sys.executable, "-m", "tilec.launch", "--simulator", "--report", PROGRAM]
    done = subprocess.run(
        [*command, tmp_path / "results"], capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr
    assert "-> tilec" in done.stderr and "-> PyTorch" not in done.stderr
    saved = torch.load(tmp_path / "results")
    assert len(saved) == 5
    for name, actual in saved.items():
        wanted = build(name, small=True).run()
        assert_matches(actual, wanted)
        assert not torch.equal(actual[-1], wanted[-1]), f"{name} did not reach tilec"


@pytest.mark.parametrize("back_end", ["tilec", "flash_attention_2"])
@pytest.mark.parametrize("name", ["generation", "packed_training"])
def test_back_ends_of_transformers(name, back_end, monkeypatch):
    model, run = build(name, True, DEVICE)
    wanted = run()
    tilec.register_transformers()
    # transformers refuses flash-attention on a machine with no GPU.
    monkeypatch.setattr(transformers.utils.import_utils, "is_torch_cuda_available", lambda: True)
    with tilec.enable():
        model.config._attn_implementation = model._check_and_adjust_attn_implementation(
            back_end, True
        )
        assert model.config._attn_implementation == back_end
        assert_matches(run(), wanted)


@pytest.mark.parametrize("back_end", ["tilec", "flash", "flash_varlen"])
def test_back_ends_of_diffusers(back_end):
    model, run = build("dit", True, DEVICE)
    wanted = run()
    assert tilec.register_diffusers() == "tilec"
    with tilec.enable():
        model.set_attention_backend(back_end)
        actual = run()
        model.set_attention_backend("native")
    assert_matches(actual, wanted)
    assert not torch.equal(actual[0], wanted[0])
