"""Documents in the shapes that GX gives, and ways to look into them."""

import copy
import json
import re

from convalesce_rules import Rules, parse_policy

RUN_ID = {"run_name": None, "run_time": "2026-03-01T10:00:00.000001+00:00"}
NOTHING_RAISED = {"raised_exception": False, "exception_traceback": None, "exception_message": None}
WITHHELD = {"redacted": True}


def counted(count):
    return {"redacted": True, "count": count}


def expectation(name="column_values_to_be_in_set", result=None, *, meta=None, **kwargs):
    return {
        "success": False,
        "expectation_config": {"type": f"expect_{name}", "kwargs": kwargs, "meta": meta or {}},
        "result": result or {},
        "meta": {},
        "exception_info": dict(NOTHING_RAISED),
    }


def failing(column, values, **kwargs):
    result = {
        "element_count": 1000,
        "unexpected_count": len(values),
        "unexpected_percent": len(values) / 10,
        "partial_unexpected_list": list(values),
        "partial_unexpected_counts": [{"value": value, "count": 1} for value in values],
    }
    return expectation(result=result, column=column, **kwargs)


def errored(message, traceback=None, **kwargs):
    raised = {"raised_exception": True, "exception_message": message}
    return {
        **expectation(column="state", **kwargs),
        "exception_info": {**raised, "exception_traceback": traceback},
    }


def suite(*results, name="nightly", datasource="warehouse", asset="orders", split=None, **spec):
    """`split` maps the columns that the table was split by to this batch's values."""
    split = split or {}
    batch_id = "-".join([datasource, asset, *(f"{key}_{value}" for key, value in split.items())])
    results = copy.deepcopy(list(results))
    for result in results:
        result["expectation_config"]["kwargs"]["batch_id"] = batch_id
    if split:
        spec.setdefault("partitioner_method", "partition_on_multi_column_values")
        spec.setdefault("partitioner_kwargs", {"column_names": list(split)})
    return {
        "success": False,
        "results": results,
        "suite_name": name,
        "suite_parameters": {},
        "statistics": {"evaluated_expectations": len(results), "success_percent": 0.0},
        "meta": {
            "great_expectations_version": "1.5.0",
            "batch_spec": {"data_asset_name": asset, "batch_identifiers": dict(split), **spec},
            "batch_markers": {"ge_load_time": "20260301T100000.000002Z"},
            "active_batch_definition": {
                "datasource_name": datasource,
                "data_connector_name": "fluent",
                "data_asset_name": asset,
                "batch_identifiers": dict(split),
            },
            "run_id": dict(RUN_ID),
            "batch_parameters": dict(split) or None,
        },
        "id": None,
    }


def key_of(result):
    batch_id = result["results"][0]["expectation_config"]["kwargs"]["batch_id"]
    run = "__none__/20260301T100000.000001Z"
    return f"ValidationResultIdentifier::{result['suite_name']}/{run}/{batch_id}"


def checkpoint(*suites, **top):
    result = {
        "run_id": dict(RUN_ID),
        "run_results": {key_of(result): result for result in suites},
        "checkpoint_config": {
            "name": "daily",
            "actions": [{"type": "convalesce_emit", "name": "convalesce_emit"}],
            "result_format": "SUMMARY",
            "validation_definitions": [{"name": "orders", "id": None}],
        },
        "success": False,
    }
    kwargs = {"checkpoint_result": result, "action_context": {"data": []}}
    datasources = {
        result["meta"]["active_batch_definition"]["datasource_name"]: {
            "type": "postgres",
            "database": "shop",
        }
        for result in suites
    }
    payload = {"args": [], "kwargs": kwargs, "datasources": datasources, **top}
    return {"payload": payload, "excluded": []}


def forwarded(result, **top):
    payload = {"args": [], "kwargs": {"validation_result_suite": result}, **top}
    return {"payload": payload, "excluded": []}


def policy_rules(toml, **switches):
    return Rules(policies=[parse_policy(toml)], value_secret="relay-key", **switches)


def column_rule(column, values, **switches):
    return policy_rules(f'[[rule]]\ncolumn = "{column}"\nvalues = "{values}"', **switches)


def applied(rules, document):
    document = json.loads(json.dumps(document))
    rules.apply(document)
    return document


def judged(rules, result, **spec):
    """One expectation result after the rules."""
    document = applied(rules, forwarded(suite(result, **spec)))
    return document["payload"]["kwargs"]["validation_result_suite"]["results"][0]


def declared(document):
    return {(item["path"], item["reason"]) for item in document["excluded"]}


def is_fingerprint(value):
    return isinstance(value, str) and re.fullmatch("[0-9a-f]{16}", value) is not None


def merge(into, part):
    """As the receiver joins chunks. A scalar sent twice would be ambiguous."""
    if isinstance(into, list):
        return into + part
    assert isinstance(into, dict)
    return {
        key: merge(into[key], part[key]) if key in into and key in part else value
        for key, value in {**into, **part}.items()
    }


def places(value):
    """Every (holder, key) in a tree."""
    if isinstance(value, (dict, list)):
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])
