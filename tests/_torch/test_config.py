from graphmin_widget._torch import config

PATH = "torch._inductor.config.cpp.simdlen"


def test_a_patched_entry_is_a_change_until_the_defaults_are_restored():
    with config.patched({PATH: 1}):
        assert config.changes()[PATH] == 1
        with config.exactly({}):
            assert PATH not in config.changes()
    assert PATH not in config.changes()


def test_torch_has_every_entry_that_we_set():
    assert [path for path in config.ALWAYS_COMPILE if not config.is_known(path)] == []
    assert not config.is_known("torch._dynamo.config.no_such_entry")
