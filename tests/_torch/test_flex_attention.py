import torch
from torch.nn.attention.flex_attention import create_block_mask, flex_attention

from graphmin_widget._torch import flex_attention as pieces


def test_attention_in_pieces_gives_the_same_result_from_fewer_scores(monkeypatch):
    def attend():
        return flex_attention(q, q, q, lambda score, b, h, m, n: score + (m - n) / 9, mask)

    q, sizes, softmax = torch.randn(1, 2, 40, 8), [], torch._safe_softmax
    mask = create_block_mask(lambda b, h, m, n: m >= n, None, None, 40, 40, "cpu")
    expected = attend()
    monkeypatch.setattr(pieces, "MOST_SCORES", 1000)
    monkeypatch.setattr(
        torch, "_safe_softmax", lambda x, dim: sizes.append(x.numel()) or softmax(x, dim)
    )
    with pieces.in_pieces():
        torch.testing.assert_close(attend(), expected)
    assert 0 < max(sizes) <= 1000
