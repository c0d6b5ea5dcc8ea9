import importlib.util
import os
import shutil

import pytest


def need(present, what):
    """Skips where something is missing. In CI that is a failure."""
    if not present:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"needs {what}")


def need_module(name):
    need(importlib.util.find_spec(name), f"the {name} package")


def need_program(name):
    need(shutil.which(name), f"the {name} program")
    return shutil.which(name)
