"""The examples' models. Each is small enough to see whole."""

import torch
from torch import Tensor, nn

WIDTH = 8


class Model(nn.Module):
    @staticmethod
    def inputs() -> tuple[Tensor, ...]:
        return (torch.randn(2, 4, WIDTH),)


class Gelu(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return 0.5 * x * (1 + torch.erf(x * 0.7071))


class FeedForward(Model):
    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.ReLU())
        self.norm = nn.LayerNorm(WIDTH)
        self.mlp = nn.Sequential(nn.Linear(WIDTH, 16), Gelu(), nn.Linear(16, WIDTH))
        self.head = nn.Linear(WIDTH, 3)

    def forward(self, x: Tensor) -> Tensor:
        x = self.embed(x)
        x = x + self.mlp(self.norm(x))
        return self.head(x.mean(1)).log_softmax(-1)


class Positions(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.frequencies = nn.Parameter(torch.rand(WIDTH))

    def forward(self, gaps: Tensor) -> Tensor:
        return (gaps.cumsum(1).unsqueeze(-1) * self.frequencies).sin()


class GatedUnit(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(WIDTH)
        self.gate, self.up, self.down = (nn.Linear(WIDTH, WIDTH, bias=False) for _ in range(3))

    def forward(self, x: Tensor) -> Tensor:
        normed = self.norm(x)
        return x + self.down(self.gate(normed).sigmoid() * self.up(normed))


class Tagger(Model):
    def __init__(self) -> None:
        super().__init__()
        self.embed, self.positions = nn.Embedding(10, WIDTH), Positions()
        self.block, self.head = GatedUnit(), nn.Linear(WIDTH, 3)

    def forward(self, events: Tensor, gaps: Tensor) -> Tensor:
        x = self.embed(events) + self.positions(gaps)
        return self.head(self.block(x)).softmax(-1)

    @staticmethod
    def inputs() -> tuple[Tensor, ...]:
        return torch.randint(10, (2, 4)), torch.rand(2, 4)


class Attention(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.query, self.key, self.value = (nn.Linear(WIDTH, WIDTH, bias=False) for _ in range(3))

    def forward(self, x: Tensor, padding: Tensor) -> Tensor:
        scores = self.query(x) @ self.key(x).transpose(1, 2) / WIDTH**0.5
        weights = scores.masked_fill(padding.unsqueeze(1), -torch.inf).softmax(-1)
        return weights @ self.value(x)


class MaskedAttention(Model):
    def __init__(self) -> None:
        super().__init__()
        self.embed, self.attention = nn.Embedding(10, WIDTH), Attention()
        self.norm, self.head = nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 3)

    def forward(self, tokens: Tensor) -> Tensor:
        x = self.embed(tokens)
        x = self.norm(x + self.attention(x, tokens == 0))
        return self.head(x.mean(1))

    @staticmethod
    def inputs() -> tuple[Tensor, ...]:
        return (torch.tensor([[5, 2, 7, 0], [0, 0, 0, 0]]),)


class ResidualBlock(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.first, self.second = (nn.Conv2d(4, 4, 3, padding=1, bias=False) for _ in range(2))
        self.norm = nn.GroupNorm(2, 4)

    def forward(self, x: Tensor) -> Tensor:
        branch = self.norm(self.second(self.first(x).relu()))
        return torch.add(x, branch, alpha=0.5).relu()


class ResidualNet(Model):
    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 4, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2))
        self.block, self.head = ResidualBlock(), nn.Linear(4, 3)

    def forward(self, images: Tensor) -> Tensor:
        return self.head(self.block(self.stem(images)).mean((2, 3)))

    @staticmethod
    def inputs() -> tuple[Tensor, ...]:
        return (torch.randn(2, 3, 8, 8),)


class Cell(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.update, self.reset, self.new = (nn.Linear(2 * WIDTH, WIDTH) for _ in range(3))

    def forward(self, x: Tensor, state: Tensor) -> Tensor:
        both = torch.cat([x, state], -1)
        update, reset = self.update(both).sigmoid(), self.reset(both).sigmoid()
        new = self.new(torch.cat([x, reset * state], -1)).tanh()
        return update * state + (1 - update) * new


class Recurrent(Model):
    def __init__(self) -> None:
        super().__init__()
        self.cell, self.head = Cell(), nn.Linear(WIDTH, 3)

    def forward(self, x: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        state = self.cell(x, state)
        return self.head(state), state

    @staticmethod
    def inputs() -> tuple[Tensor, ...]:
        return torch.randn(2, WIDTH), torch.randn(2, WIDTH)


class Router(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.score = nn.Linear(WIDTH, 1)
        self.experts = nn.ModuleList(nn.Linear(WIDTH, WIDTH) for _ in range(2))

    def forward(self, x: Tensor) -> Tensor:
        scores = self.score(x).sigmoid()
        mixed = x * scores
        for expert in self.experts:
            mixed = mixed + expert(mixed).relu()
        if scores.mean() > 0.99:
            mixed = mixed / 2
        return x + mixed


class Routed(Model):
    def __init__(self) -> None:
        super().__init__()
        self.embed, self.router, self.act = nn.Linear(WIDTH, WIDTH), Router(), Gelu()

    def forward(self, x: Tensor) -> Tensor:
        return self.act(self.router(self.embed(x)))
