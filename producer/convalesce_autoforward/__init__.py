"""Defines the Airflow plugin, which switches on `autoforward` in tasks.

Every Airflow process loads this, so it imports nothing of ours unless the variable is set.
"""

import os

from airflow.plugins_manager import AirflowPlugin


def _listeners() -> list[object]:
    if not any(name.upper().endswith("CONVALESCE_AUTOFORWARD") for name in os.environ):
        return []
    from convalesce_airflow import listener

    return [listener]


class ConvalescePlugin(AirflowPlugin):  # type: ignore[misc]
    name = "convalesce"
    listeners = _listeners()
