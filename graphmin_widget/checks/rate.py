"""How often a flaky failure occurs, and how many runs it takes to trust that a candidate passes."""

import math
from dataclasses import dataclass

_CHANCE_OF_A_MISS = 0.01
_MOST_RUNS, _MOST_COMPILES = 500, 50


@dataclass(frozen=True)
class Rate:
    failed: int = 1
    runs: int = 1
    # One compiled graph was seen to pass and then fail, so trying again needs no compiling.
    at_run_time: bool = False

    @property
    def is_flaky(self) -> bool:
        return self.failed < self.runs

    @property
    def tries(self) -> int:
        if not 0 < self.failed < self.runs:
            return 1
        needed = math.ceil(math.log(_CHANCE_OF_A_MISS) / math.log1p(-self._lowest_likely()))
        return min(needed, _MOST_RUNS if self.at_run_time else _MOST_COMPILES)

    def __str__(self) -> str:
        if not self.failed:
            return f"It failed once, and then in none of {self.runs} runs."
        share = f"{self.failed / self.runs:.0%}"
        return f"It is flaky: it failed in {self.failed} of {self.runs} runs ({share})."

    def _lowest_likely(self) -> float:
        """The lower end of Wilson's interval, at two standard deviations."""
        failed, runs = self.failed, self.runs
        return (failed + 2 - 2 * math.sqrt(failed * (runs - failed) / runs + 1)) / (runs + 4)


ALWAYS = Rate()
