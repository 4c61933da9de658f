"""Times one workload of the tuning set in seconds, by CPU time, against the published plugin.

    python -m benchmarks.quick relay redirect json    # a relay's work on a record, without Kafka
    python -m benchmarks.quick rules json --profile   # a host's rules on 200 cells
    python -m benchmarks.quick action json            # the action, in real checkpoints

A name is `clean`, `unsaved`, `stored`, `pandas`, `sql-table`, `query`, a kind in `cells.py`, or
`kinds` for all of those. TEST_KAFKA names a broker that is already running.
"""

import argparse
import cProfile
import pickle
import pstats
import time
from itertools import islice
from statistics import median

import orjson

from benchmarks import results
from benchmarks.cells import KINDS, Cells
from benchmarks.public import TUNING
from benchmarks.relay import baseline
from benchmarks.rig import Bench, broker, run_jobs
from convalesce_events.document import inflate
from convalesce_events.sealing import Keyring
from convalesce_relay.convalesce.envelope import RulesInForce
from convalesce_relay.convalesce.preparing import PreparerFactory
from convalesce_relay.ids import IdSet
from convalesce_relay.kafka.record import Record
from convalesce_rules import Rules, validations
from devtools.jars import ROOT

_TEMPLATES = ROOT / ".venvs/templates.pickle"
_BATCH = 50


def templates(bench):
    """Runs GX once, and keeps its events. Delete the file when the document's form changes."""
    if not _TEMPLATES.exists():
        _TEMPLATES.write_bytes(pickle.dumps(results.templates(bench, TUNING)))
    return pickle.loads(_TEMPLATES.read_bytes())


def cpu_seconds_each(work, batches, profile):
    """Gives the median over the batches, after two that warm up."""
    seconds = []
    for number, batch in enumerate(batches):
        started = time.process_time()
        profile.runcall(work, batch) if profile and number >= 2 else work(batch)
        seconds.append((time.process_time() - started) / len(batch))
    return median(seconds[2:])


def relay(bench, name, profile):
    events = [*islice(results.events(name, TUNING, templates(bench)), 8 * _BATCH)]
    records = [Record(0, 0, 0, None, value) for value in bench.events(len(events), samples=events)]
    _, prepare = PreparerFactory(None, Keyring(), 5_000_000).under(
        RulesInForce(0, Rules(), IdSet())
    )

    def work(batch):
        while batch:
            batch = batch[len([*prepare(batch)]) :]

    batches = (records[start : start + _BATCH] for start in range(0, len(records), _BATCH))
    ours = cpu_seconds_each(work, batches, profile)
    size = median(len(inflate(event, Keyring())) for event in events)
    with bench.pipeline(1) as pipeline:
        return None if profile else baseline(pipeline, events), ours, f"{size:,.0f} bytes"


def rules(bench, name, profile):
    def with_200_cells(document):
        [result] = validations(document)[0].results
        result["result"]["unexpected_list"] = [make() for _ in range(200)]
        result["result"]["unexpected_list"][:20] = result["result"]["partial_unexpected_list"]
        return document

    documents = islice(results.documents(name, TUNING, templates(bench)), 12)
    if name in KINDS:
        make = getattr(Cells(TUNING, 2), name)
        documents = map(with_200_cells, documents)
    batches, apply = [[document] for document in documents], Rules().apply
    size = len(orjson.dumps(batches[0]))
    return None, cpu_seconds_each(lambda one: apply(*one), batches, profile), f"{size:,} bytes"


def action(bench, name, _):
    job = results.job(name, TUNING, runs=12, cells=200)
    with bench.pipeline(1) as pipeline:
        variables = pipeline.relay_variables()
        runs = [run_jobs(side, "1.x", [job], variables)[0][0] for side in ("published", "ours")]
    return *(median(call["cpu_seconds"] for call in calls[2:]) for calls in runs), job


def main():
    measures = {each.__name__: each for each in (relay, rules, action)}
    parser = argparse.ArgumentParser(description="Times workloads of the tuning set.")
    parser.add_argument("measure", choices=measures)
    parser.add_argument("names", nargs="+")
    parser.add_argument("--profile", action="store_true")
    options = parser.parse_args()
    with broker() as bootstrap:
        for name in KINDS if options.names == ["kinds"] else options.names:
            profile = cProfile.Profile() if options.profile else None
            theirs, ours, note = measures[options.measure](Bench(bootstrap), name, profile)
            ratio = f", published {theirs * 1e6:,.0f}: {theirs / ours:.1f}x" if theirs else ""
            print(f"{name} ({note}): ours {ours * 1e6:,.0f} us{ratio}", flush=True)
            if profile:
                pstats.Stats(profile).strip_dirs().sort_stats("tottime").print_stats(30)


if __name__ == "__main__":
    main()
