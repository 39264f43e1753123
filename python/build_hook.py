"""Has hatchling put the command, the library and the extension into the wheel."""

import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

# Each with the Debian package that has it.
PROGRAMS = {"make": "make", "objcopy": "binutils", "flex": "flex", "bison": "bison"}
HEADERS = {
    "jansson.h": "libjansson-dev",
    "gelf.h": "libelf-dev",
    "elfutils/libdw.h": "libdw-dev",
    "xxhash.h": "libxxhash-dev",
    "dlpack/dlpack.h": "libdlpack-dev",
    "Python.h": "python3-dev",
}


def missing_tools() -> dict[str, str]:
    missing = {name: package for name, package in PROGRAMS.items() if not shutil.which(name)}
    compiler = shlex.split(os.environ.get("CC", "cc"))
    if not shutil.which(compiler[0]):
        return missing | {compiler[0]: "build-essential"}
    for header, package in HEADERS.items():
        probe = [*compiler, "-E", "-I", sysconfig.get_path("include"), "-include", header]
        if subprocess.run(
            [*probe, "-x", "c", os.devnull], capture_output=True, check=False
        ).returncode:
            missing[header] = package
    return missing


class BuildHook(BuildHookInterface):  # type: ignore[misc]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if sys.platform != "linux":
            sys.exit("error: tilec runs only on Linux")
        if version == "editable":
            sys.exit(
                "error: tilec cannot be installed as editable\n"
                "help: run `make python`, and put build/package on PYTHONPATH"
            )
        if missing := missing_tools():
            sys.exit(
                f"error: building tilec needs {', '.join(missing)}\n"
                f"help: on Debian or Ubuntu, run: sudo apt-get install {' '.join(missing.values())}"
            )
        command = ["make", "-s", f"-j{os.cpu_count()}", f"PYTHON={sys.executable}"]
        # `make wheel` names its own folder. Elsewhere, a newer compiler's warnings must not stop us.
        build = os.environ.get("TILEC_BUILD", "build/pip")
        if "TILEC_BUILD" not in os.environ:
            command.append(f"CFLAGS={os.environ.get('CFLAGS', '-O2')} -Wno-error")
            if Path(self.root, ".deps", "rocm").is_dir():
                command.append("USE_FETCHED_ROCM=yes")
        command += [f"BUILD={build}", "python-binaries"]
        environment = {name: value for name, value in os.environ.items() if name != "MAKEFLAGS"}
        if subprocess.run(command, cwd=self.root, env=environment, check=False).returncode:
            sys.exit("error: building tilec failed; the cause is above")
        build_data["force_include"][str(Path(self.root, build, "package", "tilec"))] = "tilec"
        build_data["pure_python"] = False
        build_data["tag"] = f"cp310-abi3-{sysconfig.get_platform().replace('-', '_')}"
