import torch

from graphmin_widget._torch import export_archive


def test_the_numbers_in_an_archive_decode_to_torch_constants():
    assert export_archive.enum_value("DTYPE", 7) == torch.float32
    assert export_archive.enum_value("LAYOUT", 7) == torch.strided
    assert export_archive.enum_value("MEMORY_FORMAT", 2) == torch.channels_last


def test_what_torchscript_pickled_is_loaded():
    assert export_archive.unpickle_script_object(torch._C._pickle_save((1, "a"))) == (1, "a")
