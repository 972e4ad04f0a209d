"""Figures, how they are taken, and the rows that hold them against their targets."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from statistics import median
from typing import TypeVar

T = TypeVar("T")

HEADING = "| Measure | relay | Reference | Ratio | Target | Result |\n|---|--:|---|--:|---|---|"


class WrongAnswer(Exception):
    """A figure counts only if the work was done."""


def check(is_right: bool, answer: object) -> None:
    if not is_right:
        raise WrongAnswer(f"wrong answer: {answer!r:.600}")


def timed(work: Callable[[], T]) -> tuple[float, T]:
    """How many milliseconds the work took, and its result."""
    started = time.perf_counter()
    result = work()
    return (time.perf_counter() - started) * 1000, result


def interleaved(rounds: int, *contenders: Callable[[], float], warm_up: int = 1) -> list[float]:
    """The median figure of each contender. They take turns, and each round another goes first."""
    figures: list[list[float]] = [[] for _ in contenders]
    for number in range(warm_up + rounds):
        for turn in range(len(contenders)):
            index = (number + turn) % len(contenders)
            figures[index].append(contenders[index]())
    return [median(own[warm_up:]) for own in figures]


def rounded(number: float) -> str:
    return f"{number:,.0f}" if abs(number) >= 100 else f"{number:.3g}"


@dataclass(frozen=True)
class Target:
    """A limit on relay's figure, or on its ratio to the reference."""

    limit: float
    on_ratio: bool = False
    at_least: bool = False


@dataclass(frozen=True)
class Row:
    measure: str
    figure: float
    unit: str
    reference: tuple[str, float] | None = None
    target: Target | None = None

    @property
    def missed(self) -> bool:
        if not self.target:
            return False
        limit = self.target.limit * (self.reference[1] if self.target.on_ratio and self.reference else 1)
        return self.figure < limit if self.target.at_least else self.figure > limit

    def __str__(self) -> str:
        reference = ratio = target = result = ""
        if self.reference:
            name, figure = self.reference
            reference, ratio = f"{name}: {rounded(figure)} {self.unit}", f"{rounded(self.figure / figure)}×"
        if self.target:
            unit = "×" if self.target.on_ratio else f" {self.unit}"
            target = f"{'≥' if self.target.at_least else '≤'} {rounded(self.target.limit)}{unit}"
            result = "**missed**" if self.missed else "met"
        return f"| {self.measure} | {rounded(self.figure)} {self.unit} | {reference} | {ratio} | {target} | {result} |"
