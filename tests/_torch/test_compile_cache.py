from graphmin_widget._torch import compile_cache


def test_inductor_writes_to_the_given_folder_only_inside_the_block(tmp_path):
    from torch._inductor import codecache

    before = codecache.cache_dir(), codecache._HEADER_DIR
    with compile_cache.redirected_to(tmp_path):
        _, path = codecache.write("text", "txt")
        assert path.startswith(str(tmp_path)) and codecache._HEADER_DIR.startswith(str(tmp_path))
    assert before == (codecache.cache_dir(), codecache._HEADER_DIR)
