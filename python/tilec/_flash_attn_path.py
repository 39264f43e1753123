"""Puts the `flash_attn` in _stand_in/ on the path. No installer sees it there."""

import importlib.util
import sys
from pathlib import Path

_FOLDER = str(Path(__file__).parent / "_stand_in")


def is_offered() -> bool:
    return _FOLDER in sys.path


def offer(wanted: bool) -> None:
    if wanted == is_offered():
        return
    if not wanted:
        sys.path.remove(_FOLDER)
        for name in [name for name in sys.modules if name.partition(".")[0] == "flash_attn"]:
            del sys.modules[name]
    elif "flash_attn" in sys.modules or importlib.util.find_spec("flash_attn"):
        return
    else:
        sys.path.append(_FOLDER)
    _tell_transformers(wanted)
    _tell_diffusers(wanted)


# Both libraries look for the package once, and may have done so already.


def _tell_transformers(present: bool) -> None:
    found = getattr(sys.modules.get("transformers.utils.import_utils"), "__dict__", {})
    for name, value in found.items():
        if name == "PACKAGE_DISTRIBUTION_MAPPING":  # in older versions
            value["flash_attn"] = ["flash_attn"] if present else []
        elif name.startswith(("is_flash_attn", "_package_distribution")) and hasattr(
            value, "cache_clear"
        ):
            value.cache_clear()


def _tell_diffusers(present: bool) -> None:
    if utils := sys.modules.get("diffusers.utils.import_utils"):
        version = importlib.import_module("flash_attn").__version__ if present else "N/A"
        vars(utils).update(_flash_attn_available=present, _flash_attn_version=version)
        utils.is_flash_attn_version.cache_clear()
    if dispatch := sys.modules.get("diffusers.models.attention_dispatch"):
        vars(dispatch)["_CAN_USE_FLASH_ATTN"] = present
        if present:
            ours = vars(importlib.import_module("flash_attn.flash_attn_interface"))
            names = [name for name in ours if "flash_attn" in name and name in vars(dispatch)]
            vars(dispatch).update({name: ours[name] for name in names})
