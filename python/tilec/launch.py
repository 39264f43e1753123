"""Runs Python with `tilec.enable()` on, in the program and in the Python processes that it starts."""

import argparse
import atexit
import contextlib
import json
import os
import sys
from pathlib import Path

import tilec

_SETTINGS = "TILEC_LAUNCH"  # the variable that carries the options
_until_exit = contextlib.ExitStack()


def _report_at_exit() -> None:
    if tilec.report(quiet=True):  # workers that ran no attention stay silent
        with contextlib.redirect_stdout(sys.stderr):
            tilec.report()


def apply_settings() -> None:
    """What _startup/sitecustomize.py does in each process."""
    settings = json.loads(os.environ[_SETTINGS])
    if settings["simulator"]:
        _until_exit.enter_context(tilec.simulator(settings["target"]))
    tilec.enable(flash_attn=not settings["no_flash_attn"])
    if settings["report"]:
        atexit.register(_report_at_exit)


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m tilec.launch",
        usage="%(prog)s [options] (SCRIPT | -m MODULE) [arguments]",
        description=__doc__,
    )
    parser.add_argument("--report", action="store_true", help="at the end, say what went where")
    parser.add_argument("--simulator", action="store_true", help="simulate calls on CPU tensors")
    parser.add_argument("--target", help="the chip to simulate")
    parser.add_argument("--no-flash-attn", action="store_true", help="do not offer flash_attn")
    parser.add_argument("-m", dest="module", nargs=argparse.REMAINDER, help="run a module")
    parser.add_argument("script", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    settings = vars(parser.parse_args())
    module, script = settings.pop("module"), settings.pop("script")
    if not (module or script):
        parser.error("name a script, or a module after -m")
    if settings["target"] and not settings["simulator"]:
        parser.error("--target needs --simulator")
    if settings["simulator"]:
        try:  # Python would only warn of an error at start-up, and run the program without tilec
            _until_exit.enter_context(tilec.simulator(settings["target"]))
        except tilec.Error as error:
            sys.exit(f"error: {error}")
    folders = [str(Path(__file__).parent / "_startup"), os.environ.get("PYTHONPATH")]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, folders))
    os.environ[_SETTINGS] = json.dumps(settings)
    os.execv(sys.executable, [sys.executable, *(["-m", *module] if module else []), *script])


if __name__ == "__main__":
    main()
