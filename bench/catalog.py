"""Every suite, in the order of the benchmarks page."""

from bench import broadcast, communicator, fetch, mapreduce, multicast, service, suites

JOBS = "Jobs, against the better Spark"

BEFORE_JOBS = {name: fetch.comparison(name) for name in fetch.SUITES}
AFTER_JOBS = {
    "service": service.SUITE,
    "mapreduce": mapreduce.SUITE,
    "multicast": multicast.SUITE,
    "broadcast": broadcast.SHAPED,
    "broadcastUnshaped": broadcast.UNSHAPED,
    "communicator": communicator.SUITE,
}

COMPARISONS = BEFORE_JOBS | AFTER_JOBS
NAMES = [*BEFORE_JOBS, *suites.JOBS, *AFTER_JOBS]
