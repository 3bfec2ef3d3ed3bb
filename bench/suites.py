"""Which jobs each suite runs, and at what size. The jobs themselves are in scala/bench."""

from dataclasses import dataclass, replace

MILLION = 1_000_000


@dataclass(frozen=True)
class Application:
    """What has to be chosen when Spark starts. Jobs that agree on it share one start."""

    python: bool = False
    kryo: bool = False
    # Otherwise executors on one host read each other's files and never use the network.
    host_local_reads: bool = False
    # A minor version, where the one that `make` built for will not do.
    spark: str | None = None
    sides: tuple[str, ...] = ("stock", "tuned", "faro")


@dataclass(frozen=True)
class Job:
    name: str
    kind: str
    rows: int = 0
    maps: int = 0
    reducers: int = 0
    variant: str = "standard"
    scale_factor: float = 0
    application: Application = Application()
    # The share of the job that is run first, untimed, for the JIT compiler's sake.
    warm_up: float = 0.25

    def scaled(self, scale: float) -> Job:
        """The same job with fewer or more rows in each task."""
        return replace(self, rows=round(self.rows * scale), scale_factor=self.scale_factor * scale)

    def warming(self) -> Job:
        """Fewer map tasks, each at full size, so that they take the timed run's paths."""
        return replace(self.scaled(self.warm_up), maps=max(2, round(self.maps * self.warm_up)))


def repartition(millions: int, maps: int, reducers: int) -> Job:
    name = f"{millions} M rows, {maps} × {reducers:,}"
    return Job(name, "repartition", millions * MILLION, maps, reducers, warm_up=1)


def shape(name: str, rows: int, reducers: int = 200, variant: str = "standard") -> Job:
    return Job(name, "repartition", rows, 16, reducers, variant)


KRYO = Application(kryo=True)
ROWS_ONLY = Job("Making 20 M rows, no shuffle", "rows", 20 * MILLION, 16, warm_up=1)

REPARTITIONS = [
    repartition(20, 16, 200),
    repartition(20, 16, 1000),
    repartition(4, 200, 200),
    repartition(4, 400, 1000),
]
BESIDE_COMET = Application(spark="4.1", sides=("stock", "comet", "faro"))

JOBS: dict[str, list[Job]] = {
    "repartition": [ROWS_ONLY, *REPARTITIONS],
    "comet": [
        replace(job, name=f"{job.name}, Spark 4.1", application=BESIDE_COMET)
        for job in REPARTITIONS
    ],
    "terasort": [
        Job("TeraSort, 2 GB, 16 × 32", "terasort", 20 * MILLION, 16, 32, application=KRYO)
    ],
    "groupByKey": [
        Job("groupByKey, 10 M pairs, 16 × 32", "groupByKey", 10 * MILLION, 16, 32, application=KRYO)
    ],
    "reduceByKey": [
        Job(
            "reduceByKey, 10 M pairs, 16 × 32",
            "reduceByKey",
            10 * MILLION,
            16,
            32,
            application=KRYO,
        )
    ],
    "pyspark": [
        Job(
            "PySpark groupByKey, 4 M pairs, 16 × 32",
            "groupByKey",
            4 * MILLION,
            16,
            32,
            application=Application(python=True),
        )
    ],
    "tpch": [
        Job(f"Q{query}", "tpch", variant=f"q{query}", scale_factor=1, warm_up=0.1)
        for query in range(1, 23)
    ],
    "shapes": [
        shape("10 partitions, 10 M rows", 10 * MILLION, reducers=10),
        Job("20,000 partitions, 10 M rows", "coalesced", 10 * MILLION, 16, 20_000),
        shape("8-byte rows, 20 M", 20 * MILLION, variant="narrow"),
        shape("1 MB rows, 1,000", 1000, variant="wide"),
        shape("Rows of varying length, 10 M", 10 * MILLION, variant="varying"),
        Job("Sort in partitions, Java serialization, 1 M", "sortByKey", MILLION, 16, 32),
        shape("80% of 10 M rows on one key", 10 * MILLION, variant="skewed"),
        shape("Incompressible 1 KB rows, 1 M", MILLION, variant="incompressible"),
        replace(
            shape("Host-local reads, 10 M rows", 10 * MILLION),
            application=Application(host_local_reads=True),
        ),
    ],
    "tenfold": [replace(repartition(200, 160, 200), warm_up=0.025)],
}

TITLES = {
    "repartition": "Repartition",
    "comet": "Repartition beside DataFusion Comet",
    "terasort": "TeraSort",
    "groupByKey": "`groupByKey`",
    "reduceByKey": "`reduceByKey`",
    "pyspark": "PySpark",
    "tpch": "TPC-H at scale 1",
    "shapes": "Other shapes",
    "tenfold": "Ten times the size",
}
