import importlib
import pkgutil

import graphmin_widget as gw
from graphmin_widget import api


def test_no_subpackage_hides_a_public_name():
    for module in pkgutil.iter_modules(gw.__path__):
        if module.name != "__main__":
            importlib.import_module(f"graphmin_widget.{module.name}")
    assert [name for name in gw.__all__ if getattr(gw, name) is not getattr(api, name)] == []
