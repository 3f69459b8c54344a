import operator

import pytest
import torch

from graphmin_widget._torch import jit_fuser


@pytest.mark.parametrize("paths", [jit_fuser.CAN_FUSE_ON_CPU, jit_fuser.MUST_USE_LLVM])
def test_each_getter_reads_what_its_setter_wrote(paths):
    read, write = operator.attrgetter(*paths)(torch)
    before = read()
    try:
        write(not before)
        assert read() is not before
    finally:
        write(before)
