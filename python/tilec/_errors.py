"""What libtilec's errors and reports become."""

import sys
import warnings


class Error(RuntimeError):
    """The base of tilec's exceptions. Its text is the whole diagnostic."""


class UsageError(Error, ValueError):
    """An unknown option, target or format."""


class CompileError(Error):
    """The program was refused."""


class ArgumentError(Error, ValueError):
    """A call's arguments were refused."""


class UnsupportedError(ArgumentError, NotImplementedError):
    """An option that tilec does not have."""


class KernelError(Error):
    """The kernel faulted, or the sanitizer found something."""


class SetupError(Error):
    """comgr, the driver, a file or memory failed."""


class InternalError(Error):
    """A bug in tilec."""


class KernelWarning(UserWarning):
    """A warning or a note from the compiler."""


# In the order of tilec_error_kind and tilec_report_kind, which start at 1.
_KINDS = (UsageError, CompileError, ArgumentError, KernelError, SetupError, InternalError)
_WARNING, _PRINT = 1, 2


def error_for(kind: int, message: str) -> Error:
    return _KINDS[kind - 1](message.removeprefix("error: ").rstrip("\n"))


def report(kind: int, encoded: bytes) -> None:
    text = encoded.decode(errors="replace")
    if kind == _WARNING:
        warnings.warn(text.removeprefix("warning: ").rstrip("\n"), KernelWarning, stacklevel=3)
    else:
        print(text, end="", file=sys.stdout if kind == _PRINT else sys.stderr)
