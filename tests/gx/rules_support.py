"""Real GX results of either major, as the documents that the rules are given."""

import itertools
import sqlite3
from contextlib import closing

import great_expectations as gx
import pytest
from great_expectations.expectations.registry import get_expectation_impl

from convalesce_emit_gx.gx.documents import Naming, checkpoint_document, validation_document
from convalesce_rules import validations

GX1 = not gx.__version__.startswith("0.")


class Idle:
    """A 0.x checkpoint needs an action, and GX's own fail on a result with SQL rows in it."""

    def __init__(self, **_):
        pass

    def run(self, **_):
        return {}


class Lab:
    """One table, as a frame and in SQLite. A check is `(expectation type, arguments)`."""

    def __init__(self, frame, folder):
        folder.mkdir(exist_ok=True)
        self.frame = frame
        self.folder = folder
        self.context = gx.get_context(mode="ephemeral")
        self.context.variables.progress_bars = {"globally": False}
        self.url = f"sqlite:///{folder / 'shop.db'}"
        with closing(sqlite3.connect(folder / "shop.db")) as connection:
            frame.to_sql("people", connection, index=False)
        self.sources = self.context.data_sources if GX1 else self.context.sources
        self.sqlite = self.sources.add_sqlite("warehouse", connection_string=self.url)
        self.pandas = self.sources.add_pandas("frames")
        self._numbers = itertools.count()

    def _become_current(self):
        """Early 1.x looks everything up in the newest context, which may be another lab's."""
        if GX1:
            gx.data_context.data_context.context_factory.set_context(self.context)

    def name(self, stem):
        return f"{stem}{next(self._numbers)}"

    def asset(self, engine, name=None):
        self._become_current()
        name = name or self.name("people")
        if engine == "pandas":
            return self.pandas.add_dataframe_asset(name)
        return self.sqlite.add_table_asset(name, table_name="people")

    def run(self, asset, checks, *, frame=None, batch=None, split=None, parameters=None, **options):
        """The document of one checkpoint run. `split` is a 1.x partitioner for the asset."""
        if gx.__version__.startswith("0.17.") and "unexpected_rows_query" in str(checks):
            pytest.skip("0.17 has no expectation for a query's rows")
        batch = dict(batch or {})
        if asset.type == "dataframe":
            batch["dataframe"] = self.frame if frame is None else frame
        if GX1:
            return self._run_1(asset, checks, batch, split, parameters, options)
        return self.run_request(_request(asset, batch), checks, parameters, **options)

    def run_split(self, asset, checks, kind, column=None, **batch):
        """Splits on `column`, or on the one that `batch` names. `kind` is as 0.x names it."""
        column = column or next(iter(batch))
        if not GX1:
            getattr(asset, f"add_splitter_{kind}")(column_name=column)
            return self.run(asset, checks, batch=batch)
        from great_expectations.core import partitioners

        split = {
            "column_value": partitioners.PartitionerColumnValue,
            "year_and_month_and_day": partitioners.ColumnPartitionerDaily,
        }[kind](column_name=column)
        return self.run(asset, checks, batch=batch, split=split)

    def validate_one(self, name, **arguments):
        """One expectation's result on the frame, and the batch or validator that gave it."""
        asset = self.asset("pandas")
        if GX1:
            definition = asset.add_batch_definition_whole_dataframe("all")
            batch = definition.get_batch({"dataframe": self.frame})
            return batch.validate(get_expectation_impl(name)(**arguments)), batch
        request = asset.build_batch_request(dataframe=self.frame)
        validator = self.context.get_validator(batch_request=request)
        return getattr(validator, name)(**arguments), validator

    def _run_1(self, asset, checks, batch, split, parameters, options):
        self._become_current()
        run_id = gx.RunIdentifier(options.pop("run_name", None))
        expectations = [get_expectation_impl(name)(**arguments) for name, arguments in checks]
        suite = self.context.suites.add(gx.ExpectationSuite(self.name("suite"), expectations))
        data = asset.add_batch_definition(self.name("batch"), partitioner=split)
        definition = self.context.validation_definitions.add(
            gx.ValidationDefinition(name=self.name("definition"), data=data, suite=suite)
        )
        checkpoint = self.context.checkpoints.add(
            gx.Checkpoint(name=self.name("check"), validation_definitions=[definition], **options)
        )
        result = checkpoint.run(
            batch_parameters=batch or None, expectation_parameters=parameters, run_id=run_id
        )
        return checkpoint_document(result, None, Naming())

    def run_request(self, request, checks, parameters=None, run_name=None, **options):
        from great_expectations.checkpoint import Checkpoint
        from great_expectations.core import ExpectationConfiguration

        # 0.x fetches failing rows only if the expectation itself asks for them.
        form = options.get("result_format")
        asks = {"result_format": form} if "include_unexpected_rows" in (form or ()) else {}
        configurations = [
            check
            if isinstance(check, ExpectationConfiguration)
            else ExpectationConfiguration(
                check[0],
                {name: value for name, value in check[1].items() if name != "meta"} | asks,
                meta=check[1].get("meta"),
            )
            for check in checks
        ]
        suite = self.name("suite")
        self.context.add_expectation_suite(suite, expectations=configurations)
        idle = {"name": "idle", "action": {"class_name": "Idle", "module_name": __name__}}
        result = Checkpoint(self.name("check"), self.context, action_list=[idle]).run(
            validations=[{"batch_request": request, "expectation_suite_name": suite}],
            evaluation_parameters=parameters,
            run_name=run_name,
            runtime_configuration={"catch_exceptions": True, **options},
        )
        ((identifier, run),) = result.run_results.items()
        arguments = {
            "validation_result_suite": run["validation_result"],
            "validation_result_suite_identifier": identifier,
            "payload": run["actions_results"],
        }
        return validation_document(arguments, None, Naming())


def _request(asset, batch):
    if "dataframe" in batch:
        return asset.build_batch_request(dataframe=batch["dataframe"])
    return asset.build_batch_request(batch) if batch else asset.build_batch_request()


def expectation_results(document):
    return [result for validation in validations(document) for result in validation.results]


def type_of(result):
    config = result["expectation_config"]
    return config.get("type") or config["expectation_type"]


def raised(result):
    info = result["exception_info"]
    return any(
        r["raised_exception"] for r in ([info] if "raised_exception" in info else info.values())
    )
