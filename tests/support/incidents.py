"""Events whose failing values can be told apart wherever they arrive."""

import json

from tests.support.events import make_document, make_event, suite_result


def result(columns, asset="customers", **fields):
    """An event with a failed expectation for each column, which maps to its failing values."""
    document = make_document(asset=asset)
    results = document["payload"]["kwargs"]["validation_result_suite"]["results"] = []
    for column, values in columns.items():
        [result] = suite_result(values)["results"]
        result["expectation_config"] = {
            "type": "expect_column_values_to_be_unique",
            "kwargs": {"column": column},
            "meta": {},
        }
        results.append(result)
    validations = [{"suite": "orders", "datasource": "warehouse", "asset": asset, "success": False}]
    return make_event(document, **{"validations": validations, "expectations": [], **fields})


def chunks(*columns, **fields):
    """One result, with a chunk for each of these sets of columns."""
    events = [result(each, chunk_count=len(columns), **fields) for each in columns]
    name = events[0]["observation_id"]
    return [{**each, "observation_id": name, "chunk_index": n} for n, each in enumerate(events)]


def everything_stored(pipeline):
    """The bytes of the state topic and the receipts, and the names of the consumer groups."""
    records = pipeline.records(pipeline.state_topic) + pipeline.records(pipeline.receipts_topic)
    groups = pipeline.admin.list_consumer_groups().result(30).valid
    names = [each.group_id for each in groups if each.group_id.startswith(pipeline.topic)]
    return b"".join((each.key() or b"") + (each.value() or b"") for each in records), names


def states(pipeline, *arguments, **settings):
    done = pipeline.run("trace", *arguments, "--json", **settings)
    assert done.returncode == 0, done.stderr
    return {
        each["observation_id"]: each["state"] for each in map(json.loads, done.stdout.splitlines())
    }
