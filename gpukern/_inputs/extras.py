"""Importing the libraries that are installed as extras, when something first needs one."""

from importlib import import_module
from typing import Any


def from_extra(module: str, extra: str, user: str) -> Any:
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        cure = f"which is in the {extra} extra: pip install 'gpukern[{extra}]'"
        raise ModuleNotFoundError(f"{user} needs {module}, {cure}", name=module) from error
