"""Builds the document of a 1.x checkpoint, a 0.x checkpoint's validation, or a lone result."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, Callable, NamedTuple, Optional

from convalesce_emit_gx.errors import NotAResult, logger
from convalesce_emit_gx.gx.datasources import datasource_facts, engine_url, url_facts
from convalesce_emit_gx.gx.loading import gx_version
from convalesce_emit_gx.gx.notes import add_notes, add_pivot_note
from convalesce_emit_gx.gx.parameters import SavedSuite, saved_suite
from convalesce_emit_gx.serialize.containers import part
from convalesce_emit_gx.serialize.walk import Excluded, to_plain
from convalesce_rules import note_unknown_dataset_name, validations

Document = dict[str, Any]


class Naming(NamedTuple):
    """The names that a user gives the dataset, where GX has none: a frame has no table name."""

    platform: Optional[str] = None
    dataset_name: Optional[str] = None
    platform_instance: Optional[str] = None


def checkpoint_document(result: Any, action_context: Any, naming: Naming) -> Document:
    """Builds from the result of a 1.x checkpoint, which contains all of its validations."""
    if not hasattr(result, "run_results"):
        raise NotAResult(f"expected a checkpoint's result, got {type(result).__name__}")
    definitions = result.checkpoint_config.validation_definitions
    document = _document(
        {"checkpoint_result": result, "action_context": action_context},
        naming,
        lambda: _fluent_facts(each.data_source for each in definitions),
        {key: part(each, "result_url") for key, each in result.run_results.items()},
    )
    suites = {each.suite.name: each.suite.expectations for each in definitions}
    sources = {each.data_source.name: each.data_source for each in definitions}
    for validation, suite_result in zip(validations(document), result.run_results.values()):
        add_notes(document, validation, suite_result.results, suites.get(suite_result.suite_name))
        add_pivot_note(document, validation, sources.get(validation.datasource))
    if overwritten := max(0, len(definitions) - len(result.run_results)):
        logger.warning(
            "Convalesce: GX dropped %d of this checkpoint's %d results, since it keeps one for "
            "each suite and batch id, so its verdict may be wrong: use other assets or suites",
            overwritten,
            len(definitions),
        )
        document["excluded"].append(
            {"path": "kwargs.checkpoint_result.run_results", "reason": "result overwritten by GX"}
        )
    return document


def validation_document(arguments: Mapping[str, Any], validator: Any, naming: Naming) -> Document:
    """Builds from the `arguments` that 0.x gives an action, without the live validator."""
    suite_result = _suite_result(arguments["validation_result_suite"], validator)
    # On GX Cloud, the action that stored the result has left its page for later actions.
    pages = [
        earlier["validation_result_url"]
        for earlier in (arguments.get("payload") or {}).values()
        if isinstance(earlier, Mapping) and "validation_result_url" in earlier
    ]
    document = _document(
        {**arguments, "validation_result_suite": suite_result},
        naming,
        lambda: _validator_facts(validator),
        {arguments["validation_result_suite_identifier"]: pages[0]} if pages else {},
    )
    return _with_notes(document, suite_result, None, validator)


def forwarded_document(
    result: Any, validator: Any, naming: Naming, expectations: Optional[list[Any]] = None
) -> Document:
    """Builds from a result of any kind. `expectations` are those of 1.x that were run, if known."""
    if hasattr(result, "run_results"):
        if hasattr(result, "list_validation_results"):
            raise NotAResult(
                "a 0.x checkpoint's result has several: forward each of its "
                "list_validation_results(), or add the action to the checkpoint"
            )
        return checkpoint_document(result, None, naming)
    suite_result = _suite_result(result, validator)
    document = _document(
        {"validation_result_suite": suite_result},
        naming,
        lambda: _forwarded_facts(suite_result, validator),
        {"": part(result, "result_url")},
    )
    # A validation definition has the suite itself, wherever that is saved.
    expectations = expectations or part(getattr(validator, "suite", None), "expectations")
    suite = _saved_suite(part(suite_result, "suite_name")) if expectations is None else expectations
    return _with_notes(document, suite_result, suite, validator)


def stored_document(
    result: dict[str, Any], datasources: Mapping[str, Any], suite: Optional[SavedSuite]
) -> Document:
    """Builds from a result's JSON, and the facts of its project's datasources by name."""
    name = _datasource_name(result)
    document = _document(
        {"validation_result_suite": result},
        Naming(),
        lambda: {"datasources": {name: datasources[name]} if name and name in datasources else {}},
        {"": result.get("result_url")},
    )
    note_unknown_dataset_name(document)  # an action's is not stored with the result
    return _with_notes(document, result, suite)


def _document(
    arguments: Mapping[str, Any],
    naming: Naming,
    find_facts: Callable[[], dict[str, Any]],
    pages: Mapping[Any, Optional[str]],
) -> Document:
    excluded: Excluded = []
    try:
        facts = find_facts()
    except Exception as error:  # the verdicts matter more; the error's text may quote a URL
        logger.warning("sending a result without its datasource's facts: %s", type(error).__name__)
        excluded.append({"path": "datasources", "reason": "datasource could not be read"})
        facts = {}
    optional = {
        **facts,
        "result_urls": {key: page for key, page in pages.items() if page},
        **naming._asdict(),
    }
    payload = {"args": [], "kwargs": arguments, **{k: v for k, v in optional.items() if v}}
    return {"payload": to_plain(payload, excluded), "excluded": excluded}


def _with_notes(
    document: Document, suite_result: Any, suite: Any, validator: Any = None
) -> Document:
    for validation in validations(document):
        add_notes(document, validation, part(suite_result, "results"), suite)
        if hasattr(validator, "execution_engine"):
            add_pivot_note(document, validation, validator)
        elif type(suite_result) is not dict:
            add_pivot_note(document, validation, _loaded_datasource(validation.datasource))
    return document


def _suite_result(result: Any, validator: Any) -> Any:
    """Gives a suite's result as it is, and wraps one expectation's result to look like one."""
    if isinstance(part(result, "results"), list):
        return result
    if part(result, "expectation_config") is None:
        raise NotAResult(f"expected a GX validation result, got {type(result).__name__}")
    success = part(result, "success")
    passed = 1 if success else 0
    meta: dict[str, Any] = {"great_expectations_version": gx_version()}
    batch = _batch(validator)
    if hasattr(batch, "batch_spec"):
        meta["batch_spec"] = batch.batch_spec
        meta["batch_markers"] = batch.batch_markers
        meta["active_batch_definition"] = batch.batch_definition
    if hasattr(validator, "expectation_suite_name"):
        meta["expectation_suite_name"] = validator.expectation_suite_name
    statistics = {
        "evaluated_expectations": 1,
        "successful_expectations": passed,
        "unsuccessful_expectations": 1 - passed,
        "success_percent": 100.0 * passed,
    }
    return {"success": success, "results": [result], "statistics": statistics, "meta": meta}


def _batch(validator: Any) -> Any:
    """Gives the batch. 1.x has no validator to pass, so there the batch itself is given."""
    return getattr(validator, "active_batch", validator)


def _fluent_facts(datasources: Iterable[Any]) -> dict[str, Any]:
    by_name = {each.name: each for each in datasources if each is not None}
    found = {name: datasource_facts(each) for name, each in by_name.items()}
    return {"datasources": {name: facts for name, facts in found.items() if facts}}


def _validator_facts(validator: Any) -> dict[str, Any]:
    engine = getattr(validator, "execution_engine", None)
    if engine is None:
        return {}
    facts: dict[str, Any] = {"execution_engine_class": type(engine).__name__}
    batch = _batch(validator)
    url = engine_url(engine)
    if url is None:
        return {**facts, **_fluent_facts([getattr(batch, "datasource", None)])}
    source = url_facts(url)
    name = part(getattr(batch, "batch_definition", None), "datasource_name")
    return {
        **facts,
        "dialect_name": engine.engine.dialect.name,
        "database": source["database"],
        "datasources": {name: source} if name else None,
    }


def _forwarded_facts(suite_result: Any, validator: Any) -> dict[str, Any]:
    if hasattr(validator, "execution_engine"):
        return _validator_facts(validator)
    # A batch has the first spelling, and a validation definition the second.
    given = getattr(validator, "datasource", None) or getattr(validator, "data_source", None)
    return _fluent_facts([given or _loaded_datasource(_datasource_name(suite_result))])


def _datasource_name(suite_result: Any) -> Any:
    meta = part(suite_result, "meta")
    name = part(meta, "active_batch_definition", "datasource_name")
    return name or part(meta, "batch_kwargs", "datasource")


def _saved_suite(name: Optional[str]) -> Optional[SavedSuite]:
    project = _project()
    return saved_suite(project.get_expectations_store(), name) if project and name else None


def _loaded_datasource(name: Optional[str]) -> Any:
    """Looks in the current 1.x context's memory. GX Cloud's keeps none, and is not asked."""
    project = _project()
    if project is None or project.is_using_cloud():
        return None
    return project.get_datasources().data.get(name)


def _project() -> Any:
    """Gives 1.x's handle on the current context, if there is one."""
    if not gx_version().startswith("1."):
        return None
    # This module must load without GX, and only 1.x has this.
    from great_expectations.data_context.data_context.context_factory import project_manager

    try:
        project_manager.get_expectations_store()
    except Exception:  # which type says "no context yet" differs between releases
        return None
    return project_manager
