"""Makes any number of results from a few that real GX gave, each with new failing values."""

import random
from collections import Counter
from itertools import cycle

import orjson

from benchmarks import public
from benchmarks.cells import Cells
from convalesce_emit_gx.gx.documents import stored_document
from convalesce_events.document import compress, inflate
from convalesce_events.sealing import Keyring
from convalesce_rules import Rules, validations

ASSETS = ("pandas", "sql-table", "query")
_OWN_JOBS = {"clean": "small {}", "unsaved": "small {} unsaved"}
# With these many, a stored result is about 11 KB.
_STORED_EXPECTATIONS = 22


def job(name, data_set, runs, cells=20):
    """Gives the job of `workload.py` that runs a workload in real checkpoints."""
    if name in _OWN_JOBS:
        return _OWN_JOBS[name].format(runs)
    if name in ASSETS:
        return f"table:{name}:{data_set} {runs}"
    return f"cells:{name}:{data_set}:{cells} {runs}"


def templates(bench, data_set):
    """Gives real GX's events by workload. Those of `text` serve every kind of cell."""
    runs = {"text": 1, **dict.fromkeys(ASSETS, 3), **dict.fromkeys(_OWN_JOBS, 20)}
    jobs = (job(name, data_set, count) for name, count in runs.items())
    return dict(zip(runs, bench.samples_of("1.x", *jobs)))


def documents(name, data_set, templates):
    """Yields a workload's documents as a host has them before its rules, without end."""
    if name == "stored":
        return _stored(data_set)
    texts = [inflate(event, Keyring()) for event in templates.get(name, templates["text"])]
    if name in _OWN_JOBS:
        return map(orjson.loads, cycle(texts))
    if name in ASSETS:
        chance = random.Random(1)
        tables = [_columns(public.table(data_set, number)) for number in range(len(texts))]
        return (
            _refilled(text, lambda column, table=table: chance.choice(table[column]))
            for text, table in cycle(zip(texts, tables))
        )
    make = getattr(Cells(data_set, 1), name)
    return (_refilled(text, lambda _: make()) for text in cycle(texts))


def events(name, data_set, templates):
    """Yields the events that a host publishes for a workload, without end."""
    rules, headers = Rules(), cycle(templates.get(name, templates["text"]))
    for header, document in zip(headers, documents(name, data_set, templates)):
        yield {**header, "document": compress(rules.apply(document))}


def _columns(table):
    return {name: column.dropna().tolist() for name, column in table.items()}


def _refilled(text, new_value):
    document = orjson.loads(text)
    for validation in validations(document):
        for expectation_result in validation.results:
            result = expectation_result["result"]
            if listed := result.get("partial_unexpected_list"):
                values = [
                    new_value(expectation_result["expectation_config"]["kwargs"]["column"])
                    for _ in listed
                ]
                result["partial_unexpected_list"] = values
                result["partial_unexpected_counts"] = [
                    {"value": value, "count": times}
                    for value, times in Counter(values).most_common()
                ]
    return document


def _stored(data_set):
    """Each document has another choice of one stored result's expectations."""
    chance = random.Random(1)
    for result in cycle(public.stored_results(data_set)):
        results = result["results"]
        chosen = chance.sample(results, min(len(results), _STORED_EXPECTATIONS))
        yield stored_document({**result, "results": chosen}, {}, None)
