import importlib
import operator

from torch.export import Dim

from graphmin_widget._torch import export_specs


def test_each_kind_of_dim_is_read():
    batch = Dim("batch", min=2, max=9)
    read = export_specs.fields_of
    assert read(batch) == {"name": "batch", "min": 2, "max": 9}
    assert read(2 * batch + 1) == read(batch) | {"scale": 2, "offset": 1}
    assert (read(Dim("free"))["max"], read(Dim.DYNAMIC)["name"]) == (None, "DYNAMIC")
    assert [read(dim) for dim in (Dim.STATIC, None, 3)] == [None] * 3


def test_the_hooked_functions_exist():
    hooks = export_specs.packager(), export_specs.package_builder()
    assert all(callable(getattr(*hook)) for hook in hooks)
    for module, name in (export_specs.PACKAGE_LOADER, export_specs.PACKAGE_CALL):
        assert callable(operator.attrgetter(name)(importlib.import_module(module)))
