"""Prints the table of docs/performance.md, and redraws its plot. PyTorch's minifier takes hours."""

from pathlib import Path
from statistics import geometric_mean

from benchmarks import overheads, planted, plot, real
from benchmarks.held_out_bugs import HELD_OUT

SEEDS = 5


def main() -> None:
    for name, measure in overheads.MEASURES.items():
        print(f"{name}: {measure()}", flush=True)

    ours, stock = (dict(real.scores(engine, list(HELD_OUT))) for engine in ("graphmin", "stock"))
    for name in HELD_OUT:
        print(f"{name}: graphmin {ours[name]}, stock {stock[name]}")
    solved = [name for name in HELD_OUT if stock[name].reproduces]
    speed = geometric_mean(stock[name].seconds / ours[name].seconds for name in solved)
    print(f"failing model to checked script: {speed:.1f}x as fast", flush=True)

    results = list(planted.rows(SEEDS, list(planted.ENGINES)))
    for name, figure in planted.summary(results).items():
        print(f"{name}: {figure}")
    first_seed = [row for row in results if row["seed"] == 0]
    plot.draw(first_seed, Path(__file__).parents[1] / "docs" / "images" / "queries.png")


main()
