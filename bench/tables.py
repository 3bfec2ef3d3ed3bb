"""What every suite's Markdown tables, and its ratios for the chart, are made of."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import median

from bench.samples import Sample

GB = 1e9
KIB = 1 << 10
MIB = 1 << 20
SIDE_NAMES = {
    "stock": "Stock",
    "tuned": "Tuned",
    "comet": "Comet",
    "faro": "Faro",
    "netty": "Netty",
    "netty-read": "Netty, blocks read",
    "socket": "Faro, socket",
    "fabric": "Faro, fabric on `tcp`",
    "pingpong": "`fi_pingpong` on `tcp`",
}
SPARK = ("stock", "tuned")


@dataclass(frozen=True)
class Ratio:
    """How many times better than Spark Faro is."""

    label: str
    value: float
    target: float

    def verdict(self) -> str:
        return f"{self.target:g}x: {'met' if self.value >= self.target else '**missed**'}"


class Runs:
    """A suite's samples, by job and side, in the order of their rounds."""

    def __init__(self, samples: Sequence[Sample]) -> None:
        self.samples = samples
        self.jobs = list(dict.fromkeys(sample.job for sample in samples))
        self.sides = [side for side in SIDE_NAMES if any(it.side == side for it in samples)]

    def of(self, job: str, side: str, figure: str, unit: float = 1) -> list[float]:
        return [
            sample.figures[figure] / unit
            for sample in self.samples
            if (sample.job, sample.side) == (job, side)
        ]

    def spark(self, job: str, figure: str) -> list[float]:
        """The runs of stock or of tuned Spark, whichever has the lower median."""
        return min((self.of(job, side, figure) for side in self.sides if side in SPARK), key=median)

    def speedup(self, job: str, side: str = "faro") -> float:
        return median(self.spark(job, "wall_seconds")) / median(self.of(job, side, "wall_seconds"))


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def spread(values: Sequence[float]) -> str:
    """The median, and the range where there is one."""
    middle = median(values)
    style = ",.0f" if middle >= 100 else ".1f" if middle >= 10 else ".2f"
    limits = f" ({min(values):{style}}–{max(values):{style}})" if len(values) > 1 else ""
    return f"{middle:{style}}{limits}"
