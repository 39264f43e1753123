"""The operators under DDP and FSDP2 and on DTensors, in two processes."""

import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.simulator
def test_two_ranks(tmp_path):
    program = Path(__file__).with_name("two_ranks.py")
    ranks = [
        subprocess.Popen(
            [sys.executable, program, rank, tmp_path / "store"],
            env=os.environ | {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        for rank in "01"
    ]
    outputs = [rank.communicate()[0] for rank in ranks]
    assert [rank.returncode for rank in ranks] == [0, 0], "\n".join(outputs)
    for output in outputs:
        assert {"DDP and FSDP2", "attention", "flex_attention", "layers"} <= {*output.splitlines()}
