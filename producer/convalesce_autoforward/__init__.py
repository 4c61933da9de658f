"""Switches `autoforward` on in every process that has `CONVALESCE_AUTOFORWARD`.

Python runs `convalesce_autoforward.pth` as it starts, and that calls `start` if the variable is
set. Child processes inherit the variable, so this serves workers and orchestrators' tasks alike.

Until GX is imported, nothing but the standard library is. The package stands apart from
`convalesce_emit_gx` because the published plugin can overwrite or delete that one's files.
"""

from __future__ import annotations

import os

from convalesce_events.import_hook import when_imported

_VARIABLE = "CONVALESCE_AUTOFORWARD"


def start() -> None:
    """Has the variable read when this process imports GX. Never raises."""
    when_imported("great_expectations", _switch_on_if_asked)


def pass_on_to_children() -> None:
    """Makes the processes that this one starts from now on forward too."""
    import multiprocessing

    os.environ[_VARIABLE] = "true"
    # A fork server that is already running has the earlier environment, and `pip --target` leaves
    # .pth files unread. This table is pickled into every child that multiprocessing starts.
    getattr(multiprocessing.current_process(), "_config", {})[_VARIABLE] = _Inherited()


class _Inherited:
    """Switches autoforward on in the process that unpickles it."""

    def __reduce__(self) -> tuple[object, ...]:
        return _inherit, ()


def _inherit() -> _Inherited:
    os.environ[_VARIABLE] = "true"
    start()
    return _Inherited()


def _switch_on_if_asked() -> None:
    import logging

    logger = logging.getLogger("convalesce_emit_gx")
    try:
        from convalesce_events.config.environment import read_variables
        from convalesce_events.config.settings import HostSettings

        settings, problems = HostSettings.leniently(read_variables())
        if "autoforward" in problems:
            logger.error("Convalesce: %s", problems["autoforward"])
        if settings.autoforward:
            # By name, since the package may now be the published plugin's, or be gone.
            __import__("convalesce_emit_gx").autoforward()
    except Exception as error:  # it would otherwise come out of the user's `import`
        logger.error(
            "Convalesce: nothing is forwarded, since our package cannot be loaded (%s). Installing "
            "or removing convalesce-emit-gx replaces its files: run `pip uninstall "
            "convalesce-emit-gx convalesce-relay`, then install convalesce-relay again",
            type(error).__name__,
        )
