"""Prints the table of docs/performance.md, and redraws its plot. PyTorch's minifier takes hours."""

from pathlib import Path
from statistics import geometric_mean

from benchmarks import overheads, planted, plot, real

SEEDS = 5


def main() -> None:
    for name, measure in overheads.MEASURES.items():
        print(f"{name}: {measure()}", flush=True)

    ours, stock = (dict(real.scores(engine, real.RACED)) for engine in ("graphmin", "stock"))
    for name in real.RACED:
        print(f"{name}: graphmin {ours[name]}, stock {stock[name]}")
    solved = [name for name in real.RACED if stock[name].reproduces]
    speed = geometric_mean(stock[name].seconds / ours[name].seconds for name in solved)
    print(f"failing model to checked script: {speed:.1f}x as fast", flush=True)

    results = list(planted.rows(SEEDS, list(planted.ENGINES)))
    for name, figure in planted.summary(results).items():
        print(f"{name}: {figure}")
    first_seed = [row for row in results if row["seed"] == 0]
    plot.draw(first_seed, Path(__file__).parents[1] / "docs" / "images" / "queries.png")


main()
