"""Routing a process's attention to tilec, and back."""

import contextlib
import importlib.util
import sys
from typing import Any, NamedTuple

from tilec import _flash_attn_path
from tilec._errors import SetupError


class _Settings(NamedTuple):
    flash_attn: bool
    even_if_slower: bool


_settings: _Settings | None = None


def _register(settings: _Settings) -> None:
    import torch

    if torch.__version__ < "2.9":  # which compares as a version
        raise SetupError(f"tilec.enable() needs PyTorch 2.9 or later, not {torch.__version__}")
    from tilec import _routing

    _routing.register(settings.even_if_slower)


class _RegisterWithTorch:
    """An import hook. A program may set variables that PyTorch reads when it is imported."""

    searching = False

    def find_spec(self, name: str, path: object = None, target: object = None) -> Any:
        if name != "torch" or self.searching:
            return None
        self.searching = True
        try:
            spec: Any = importlib.util.find_spec(name)
        finally:
            self.searching = False
        if spec is None:
            return None
        execute = spec.loader.exec_module

        def exec_module(module: object) -> None:
            execute(module)
            if self in sys.meta_path and _settings is not None:
                _register(_settings)
                sys.meta_path.remove(self)

        spec.loader.exec_module = exec_module
        return spec


_hook = _RegisterWithTorch()


def _switch(settings: _Settings | None) -> None:
    global _settings
    if settings == _settings:
        return
    if _hook in sys.meta_path:
        sys.meta_path.remove(_hook)
    elif _settings is not None:
        from tilec import _routing

        _routing.unregister()
    _settings = None
    if settings is not None and sys.modules.get("torch") is None:
        sys.meta_path.insert(0, _hook)
    elif settings is not None:
        _register(settings)
    _settings = settings
    _flash_attn_path.offer(settings is not None and settings.flash_attn)


def _switch_until_exit(settings: _Settings | None) -> contextlib.AbstractContextManager[Any]:
    undo = contextlib.ExitStack()
    undo.callback(_switch, _settings)
    _switch(settings)
    return undo


def enable(
    *, flash_attn: bool = True, even_if_slower: bool = False
) -> contextlib.AbstractContextManager[Any]:
    """Routes PyTorch's attention to tilec, in all threads. `tilec.report()` says what went where.

    With `flash_attn`, that package becomes importable if it is not installed. `even_if_slower` also
    takes the calls that PyTorch serves faster. The end of a `with` block restores what held before.
    """
    return _switch_until_exit(_Settings(flash_attn, even_if_slower))


def disable() -> contextlib.AbstractContextManager[Any]:
    """Undoes `enable`, for good or for a `with` block."""
    return _switch_until_exit(None)
