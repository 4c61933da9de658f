"""Labels a result with the orchestrator's run that made it.

An orchestrator is asked only if the process has already imported it.
"""

import contextlib
import os
import sys
import traceback
from importlib import import_module
from typing import Any

# Airflow 2 and 3 set these for a task, and the processes that it starts inherit them.
_AIRFLOW_VARIABLES = {
    "dag_id": "AIRFLOW_CTX_DAG_ID",
    "task_id": "AIRFLOW_CTX_TASK_ID",
    "run_id": "AIRFLOW_CTX_DAG_RUN_ID",
    "try_number": "AIRFLOW_CTX_TRY_NUMBER",
}
_CALLS_THE_OP = "_yield_compute_results"


def orchestrator_labels() -> dict[str, str]:
    """Gives the labels of the task that is running, if any. Never raises."""
    # Airflow comes last: its variables are also set in an op or a flow that its task started.
    for read_labels in (_dagster_labels, _prefect_labels, _airflow_labels):
        with contextlib.suppress(Exception):  # outside a task, or a release that cannot tell
            if labels := read_labels():
                return labels
    return {}


def _airflow_labels() -> dict[str, str]:
    found = {
        label: value
        for label, name in _AIRFLOW_VARIABLES.items()
        if (value := os.environ.get(name))
    }
    if not found:
        return {}
    # No variable has the index of a mapped task, so only the task's own process knows it.
    with contextlib.suppress(Exception):
        airflow_2 = sys.modules["airflow"].__version__.startswith("2.")
        module = import_module("airflow.operators.python" if airflow_2 else "airflow.sdk")
        index = module.get_current_context()["ti"].map_index
        if index >= 0:
            found["map_index"] = str(index)
    return {"orchestrator": "airflow", **found}


def _prefect_labels() -> dict[str, str]:
    """Reads the running flow and task. Either can run without the other."""
    contexts = sys.modules.get("prefect.context")
    if contexts is None:
        return {}
    found = {}
    if task := contexts.TaskRunContext.get():
        found = {"task": task.task.name, "run_id": task.task_run.flow_run_id or task.task_run.id}
    if flow := contexts.FlowRunContext.get():
        found |= {"flow": flow.flow.name, "run_id": flow.flow_run.id}
    return found and {"orchestrator": "prefect", **found, "run_id": str(found["run_id"])}


def _dagster_labels() -> dict[str, str]:
    """Reads the running op. Assets and asset checks run as ops too."""
    dagster = sys.modules.get("dagster")
    if dagster is None:
        return {}
    context = _running_op(dagster)
    return {
        "orchestrator": "dagster",
        "job": context.job_name,
        "op": str(context.op_handle),
        "run_id": context.run.run_id,
    }


def _running_op(dagster: Any) -> Any:
    """Finds this thread's op, or else the process's only one, for a thread that an op started."""
    try:
        return dagster.OpExecutionContext.get()
    except dagster.DagsterInvariantViolationError:
        (step,) = (
            frame.f_locals["step_context"]
            for top in sys._current_frames().values()
            for frame, _ in traceback.walk_stack(top)
            if frame.f_code.co_name == _CALLS_THE_OP
        )
        return dagster.OpExecutionContext(step)
