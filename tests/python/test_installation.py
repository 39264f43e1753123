"""Installs the package as a user would, outside the checkout. `make test-python` sets TEST_WHEEL."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import tilec

pytestmark = pytest.mark.installation
CHECKOUT = Path(__file__).resolve().parents[2]
PIP = [sys.executable, "-m", "pip", "--disable-pip-version-check"]

ATTENTION = """
import numpy as np, tilec

q, k, v = np.random.default_rng(0).standard_normal((3, 1, 40, 2, 32)).astype(np.float16)
weights = np.tril(np.exp(np.einsum("bqhd,bkhd->bhqk", q, k, dtype=float) / 32**0.5))
wanted = np.einsum("bhqk,bkhd->bqhd", weights / weights.sum(-1, keepdims=True), v)
np.testing.assert_allclose(tilec.flash_attn_func(q, k, v, causal=True), wanted, atol=2e-3)

cache = np.zeros_like(k), np.zeros_like(v)
out = tilec.flash_attn_with_kvcache(q, *cache, k, v, cache_seqlens=0, causal=True)
np.testing.assert_allclose(out, wanted, atol=2e-3)

assert (tilec.LIBRARY_DIR.parents[2] / "py.typed").exists()
print(open("/proc/self/maps").read())
"""


def run(command, folder, succeeds=True, **variables):
    kept = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(
        command, cwd=folder, env=kept | variables, capture_output=True, text=True, check=False
    )
    assert (done.returncode == 0) == succeeds, done.stdout + done.stderr
    return done.stdout + done.stderr


def install_and_use(requirement, folder, **variables):
    """Returns the files that the process had mapped."""
    programs = folder / "an environment" / "bin"
    run([sys.executable, "-m", "venv", "--without-pip", programs.parent], folder)
    install = [*PIP, "--python", programs / "python", "install", "--no-compile"]
    run([*install, "numpy", requirement], folder, **variables)
    cache = {"TILEC_CACHE_DIR": str(folder / "cache")}
    maps = run([programs / "python", "-c", ATTENTION], folder, **cache)
    assert str(CHECKOUT) not in maps
    assert tilec.__version__ in run([programs / "tilec", "--version"], folder)
    (kernel,) = programs.parent.glob("lib/*/site-packages/tilec/share/tilec/kernels/matmul.tile")
    run([programs / "tilec", "check", kernel, "M=20", "N=24", "K=32"], folder, **cache)
    absent = {"TILEC_COMGR": str(folder / "absent.so"), **cache}
    complaint = run([programs / "python", "-c", ATTENTION], folder, False, **absent)
    assert "SetupError" in complaint and "help:" in complaint and "comgr" in complaint
    return maps


def test_the_wheel_brings_its_libraries(tmp_path):
    maps = install_and_use(os.environ["TEST_WHEEL"], tmp_path).splitlines()
    for library in ("libtilec", "libjansson", "libelf", "libdw", "libxxhash"):
        mapped = [line for line in maps if f"/{library}" in line]
        assert mapped and all(str(tmp_path) in line for line in mapped)


@pytest.mark.skipif(not (CHECKOUT / ".git").exists(), reason="this is not a git checkout")
def test_a_git_url(tmp_path):
    # Only the time to build differs, and most of this test is that.
    install_and_use(f"git+{CHECKOUT.as_uri()}", tmp_path, CFLAGS="-O0")


def test_missing_tools_are_named(tmp_path):
    for program in ("make", "objcopy", "cc"):
        (tmp_path / program).symlink_to(shutil.which(program))
    command = [*PIP, "wheel", "--no-deps", CHECKOUT]
    complaint = run(command, tmp_path, False, PATH=str(tmp_path), CC="cc")
    assert "building tilec needs flex, bison" in complaint
    assert "apt-get install flex bison" in complaint
