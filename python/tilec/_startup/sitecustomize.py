"""Python imports this as it starts, once tilec.launch has put its folder on PYTHONPATH."""

import importlib.machinery
import importlib.util
import os
import sys

sys.path[:] = [folder for folder in sys.path if folder != os.path.dirname(__file__)]

# The one that this hides, such as a distribution's, still runs.
if (hidden := importlib.machinery.PathFinder.find_spec(__name__)) and hidden.loader:
    sys.modules[__name__] = importlib.util.module_from_spec(hidden)
    hidden.loader.exec_module(sys.modules[__name__])

if importlib.util.find_spec("tilec"):  # the program may start a Python of another environment
    from tilec.launch import apply_settings

    apply_settings()
