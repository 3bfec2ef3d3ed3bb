"""The tables and the headline ratios of the suites of Spark jobs."""

import math
from collections.abc import Callable, Sequence
from statistics import fmean, geometric_mean, median, stdev

from scipy import stats

from bench import suites
from bench.samples import Sample, transports
from bench.tables import GB, MIB, SIDE_NAMES, SPARK, Ratio, Runs, spread, table

# In wall time, for each job of the suite. Elsewhere, no job may be slower than on Spark.
TARGETS = {"terasort": 2, "groupByKey": 2}


def summary(ratios: Sequence[Ratio]) -> str:
    rows = [(ratio.label, f"**{ratio.value:.2f}x**", ratio.verdict()) for ratio in ratios]
    return table(["Against the better of stock and tuned", "Faro's speed", "Target"], rows)


def details(runs: Runs) -> str:
    rows = []
    for job in runs.jobs:
        gigabytes = median(runs.of(job, "stock", "shuffle_bytes", GB))
        for side in runs.sides:
            rows.append(
                [
                    job if side == "stock" else "",
                    SIDE_NAMES[side],
                    spread(runs.of(job, side, "wall_seconds")),
                    spread(runs.of(job, side, "task_millis", 1000)),
                    spread(runs.of(job, side, "cpu_seconds", gigabytes)) if gigabytes else "",
                    spread(runs.of(job, side, "peak_bytes", MIB)),
                    f"{median(runs.of(job, side, 'shuffle_bytes', MIB)):,.0f}",
                    "" if side in SPARK else f"**{runs.speedup(job, side):.2f}x**",
                ]
            )
    columns = ["Wall s", "Task s", "CPU s per GB", "Peak MiB", "Shuffled MiB", "Speed"]
    return table(["Job", "Side", *columns], rows)


def paths(runs: Runs) -> str:
    faro = [sample for sample in runs.samples if sample.side == "faro"]
    native, stock = (sum(s.figures[f"writer.{kind}"] for s in faro) for kind in ("native", "stock"))
    start = spread([sample.figures["start.micros"] / 1000 for sample in faro])
    return (
        f"Faro's bytes by transport: {transports(faro)}. Its writer ran"
        f" {native / (native + stock):.0%} of the map tasks. The slower executor loaded and started"
        f" the engine in {start} ms (target: 100)."
    )


def each_job(name: str, runs: Runs) -> tuple[list[str], list[Ratio]]:
    ratios = [Ratio(job, runs.speedup(job), TARGETS.get(name, 1)) for job in runs.jobs]
    return [summary(ratios), details(runs), paths(runs)], ratios


def repartition(runs: Runs) -> tuple[list[str], list[Ratio]]:
    making = suites.ROWS_ONLY

    def shuffling(job: suites.Job, side: str) -> float:
        rows = median(runs.of(making.name, side, "task_millis")) * job.rows / making.rows
        return median(runs.of(job.name, side, "task_millis")) - rows

    wall = geometric_mean(runs.speedup(job.name) for job in suites.REPARTITIONS)
    tasks = [
        min(shuffling(job, "stock"), shuffling(job, "tuned")) / shuffling(job, "faro")
        for job in suites.REPARTITIONS
    ]
    # At a small scale, noise can make the rows alone cost more than a whole job.
    task = geometric_mean(tasks) if min(tasks) > 0 else math.nan
    ratios = [
        Ratio("Four repartitions, wall time", wall, 2),
        Ratio("Four repartitions, task time less making the rows", task, 3),
    ]
    return [summary(ratios), "Both are geometric means.", details(runs), paths(runs)], ratios


def comet(runs: Runs) -> tuple[list[str], list[Ratio]]:
    ours, theirs = (
        geometric_mean(runs.speedup(job, side) for job in runs.jobs) for side in ("faro", "comet")
    )
    means = f"In the geometric mean, Faro is {ours:.2f}x stock and Comet is {theirs:.2f}x."
    return [means, details(runs), paths(runs)], []


def paired_change(faro: Sequence[float], spark: Sequence[float]) -> tuple[str, str]:
    """The change from Spark to Faro, round by round, and whether it stays under 5%."""
    logs = [math.log(ours / theirs) for ours, theirs in zip(faro, spark, strict=True)]
    mean = fmean(logs)
    if len(logs) < 2:
        return f"{math.expm1(mean):+.0%}", "needs two rounds"
    margin = stats.t.ppf(0.975, len(logs) - 1) * stdev(logs) / math.sqrt(len(logs))
    low, high = math.expm1(mean - margin), math.expm1(mean + margin)
    verdict = "met" if high <= 0.05 else "**missed**" if low > 0.05 else "not settled"
    return f"{math.expm1(mean):+.0%} ({low:+.0%} to {high:+.0%})", verdict


def tpch(runs: Runs) -> tuple[list[str], list[Ratio]]:
    label = "TPC-H, all 22 queries"

    def total(side: str, figure: str, add: Callable[[Sequence[float]], float]) -> list[float]:
        return [
            add(round_)
            for round_ in zip(*(runs.of(q, side, figure) for q in runs.jobs), strict=True)
        ]

    summed = ("wall_seconds", "task_millis", "cpu_seconds", "shuffle_bytes")
    totals = Runs(
        [
            Sample(side, label, dict(zip((*summed, "peak_bytes"), round_, strict=True)))
            for side in ("stock", "tuned", "faro")
            for round_ in zip(
                *(total(side, figure, sum) for figure in summed),
                total(side, "peak_bytes", max),
                strict=True,
            )
        ]
    )
    ratios = [Ratio(label, totals.speedup(label), 1.2)]
    rows = []
    for query in runs.jobs:
        spark, faro = runs.spark(query, "cpu_seconds"), runs.of(query, "faro", "cpu_seconds")
        walls = runs.spark(query, "wall_seconds"), runs.of(query, "faro", "wall_seconds")
        rows.append([query, *map(spread, (*walls, spark, faro)), *paired_change(faro, spark)])
    header = ["Query", "Spark wall s", "Faro wall s", "Spark CPU s", "Faro CPU s"]
    header += ["CPU change (95% interval)", "At most +5%"]
    note = "The interval is Student's, on the logarithms of each round's ratio."
    return [summary(ratios), details(totals), table(header, rows), note, paths(runs)], ratios


def render(name: str, runs: Runs) -> tuple[list[str], list[Ratio]]:
    """The paragraphs and the headline ratios of a suite of Spark jobs."""
    special = {"repartition": repartition, "comet": comet, "tpch": tpch}
    return special[name](runs) if name in special else each_job(name, runs)
