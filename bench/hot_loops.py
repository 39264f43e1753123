"""Count the hot loops of the two example kernels, and fail if one is off the tuned path.

The figures come from the code objects' instructions. Nothing is run.
"""

import subprocess
import sys
import tempfile
from typing import Any

from loopstat import analyse

FLOORS = {"matmul": 0.90, "attention": 0.50}
# With attention's defaults, one key tile takes this many WMMAs, and K and V this many bytes.
WMMAS_PER_TILE = 2 * (64 // 16) * (32 // 16) * (64 // 16)
KEY_AND_VALUE_BYTES = 2 * 32 * 64 * 2


def problems(kernel: str, report: dict[str, Any]) -> list[str]:
    loop = report["loop"]
    found = []
    if report["vgpr_spills"] or report["sgpr_spills"] or report["scratch"]:
        found.append("it spills")
    if loop["matrix_share"] < FLOORS[kernel]:
        found.append(f"its matrix share is under {FLOORS[kernel]:.2f}")
    bytes_per_wmma = 32 * loop["lds_write_bytes"] / loop["wmma"]
    if kernel == "attention" and bytes_per_wmma * WMMAS_PER_TILE > KEY_AND_VALUE_BYTES:
        found.append("it writes more than K and V to LDS")
    return found


def main(tilec: str) -> int:
    failed = False
    for kernel in FLOORS:
        for target in ("gfx1100", "gfx1201"):
            with tempfile.NamedTemporaryFile(suffix=".hsaco") as code:
                options = ["--target", target, "--variant", "fast", "-o", code.name]
                options += ["--fast-math"] if kernel == "attention" else []
                subprocess.run([tilec, f"examples/{kernel}.tile", *options], check=True)
                report: dict[str, Any] = analyse(code.name)[0]
            found = problems(kernel, report)
            failed |= bool(found)
            print(
                f"{kernel} on {target}, counted: matrix share {report['loop']['matrix_share']:.3f},"
                f" {report['vgprs']} VGPRs, {report['lds']} bytes of LDS",
                *(f"MISSED: {problem}" for problem in found),
                sep="; ",
            )
    return int(failed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
