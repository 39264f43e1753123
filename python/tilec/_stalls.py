"""Tells the person at a terminal, once, why the program has stopped: kernels are being compiled."""

import os
import sys
import threading
import time

PATIENCE_SECONDS = 1.0
NOTICE = (
    "tilec: compiling kernels, which takes some seconds. They are cached for later runs, and "
    "tilec.warm_up compiles ahead."
)


class Watch:
    """Adds up the time during which any thread compiles, since short compiles stall in series."""

    def __init__(self, patience: float) -> None:
        self._patience = patience
        self._told = False
        self.reset()

    def reset(self) -> None:
        self._lock = threading.Lock()
        self._open_spans = 0

    def __call__(self, finished: bool) -> None:
        with self._lock:
            if self._told:
                return
            self._open_spans += -1 if finished else 1
            if self._open_spans == 1 and not finished:
                self._since = time.monotonic()
                self._timer = threading.Timer(self._patience, self._tell)
                self._timer.daemon = True
                self._timer.start()
            elif self._open_spans == 0:
                self._timer.cancel()
                self._patience -= time.monotonic() - self._since
        if self._patience <= 0:
            self._tell()

    def _tell(self) -> None:
        with self._lock:
            told, self._told = self._told, True
        if not told:
            print(NOTICE, file=sys.stderr, flush=True)


_watch = Watch(PATIENCE_SECONDS)
os.register_at_fork(after_in_child=lambda: _watch.reset())  # the compiling threads stay behind


def on_compiling(finished: bool) -> None:
    if os.isatty(2):
        _watch(finished)
