"""Builds what a process needs in order to publish, and keeps it between checkpoints.

A `Host` has the rules, the publisher and the outbox for one set of variables. `current_host()`
gives the process's own, and builds a new one when a setting changes or the process forks.
"""

from __future__ import annotations

import _thread
import atexit
import contextlib
import ctypes
import os
import sys
import threading
import time
from collections.abc import Mapping
from pathlib import Path
from types import FrameType
from typing import TYPE_CHECKING, Optional

from convalesce_emit_gx.errors import SWITCHED_OFF, logger
from convalesce_emit_gx.events import DraftBuilder, Packer
from convalesce_emit_gx.publisher import Publisher
from convalesce_emit_gx.waiting import COMMAND_SECONDS, among_greenlets, exceptions_deferred
from convalesce_events.config.environment import (
    ResolvedVariables,
    Variables,
    expand_home,
    read_secret_files,
    read_variables,
)
from convalesce_events.config.names import NearMisses, may_be_ours
from convalesce_events.config.settings import HostSettings, own_secrets, uses_gateway
from convalesce_events.errors import SettingsError
from convalesce_events.kafka.client_properties import readable_properties
from convalesce_events.sealing import Sealer

if TYPE_CHECKING:
    from convalesce_emit_gx.outbox.spool import Spool
    from convalesce_emit_gx.outbox.store import Outbox


# A folder of our own, since the published plugin may have left files in CONVALESCE_SPOOL_DIR.
_OUTBOX_NAME = "convalesce-outbox"
_EXIT_SECONDS = 0.3
_LONGEST_REQUEST_SECONDS = 30
_CHECKPOINTS = "great_expectations.checkpoint.checkpoint"
# A bad setting whose name starts with one of these keeps that publisher from starting.
_KAFKA_SETTINGS = ("kafka_", "schema_registry_", "topic", "gateway_url")
_GATEWAY_SETTINGS = ("gateway_", "ca_file")
# The settings that name a file whose edits a running host takes up.
_FILES = ("kafka_config_file", "host_policy_file")


def open_publisher(settings: HostSettings, variables: Variables, timeout: float) -> Publisher:
    """Starts the publisher that the settings choose, and imports no other. Never waits."""
    if uses_gateway(variables):
        from convalesce_emit_gx.gateway import GatewayPublisher

        return GatewayPublisher(settings, timeout)
    try:
        from convalesce_emit_gx.kafka import KafkaPublisher
    except ImportError:
        raise SettingsError(
            "confluent-kafka cannot be imported: install it, or publish through a gateway by "
            "setting CONVALESCE_GATEWAY_URL and CONVALESCE_GATEWAY_TOKEN"
        ) from None
    return KafkaPublisher(variables, settings.topic, timeout)


def persistent_folder(spool_dir: Optional[str]) -> Optional[Path]:
    """Gives the outbox's folder: the one that was set, or else one in a writable home."""
    with contextlib.suppress(OSError, RuntimeError):  # no working folder; no home
        if spool_dir is not None:
            return (expand_home(spool_dir) / _OUTBOX_NAME).absolute()
        from platformdirs import user_state_path  # Not needed once a folder is set.

        folder = user_state_path("convalesce-relay", appauthor=False)
        nearest = next(filter(Path.exists, (folder, *folder.parents)))
        if folder.is_absolute() and (nearest == folder or os.access(nearest, os.W_OK)):
            return folder / "outbox"
    return Path(spool_dir, _OUTBOX_NAME) if spool_dir else None


def temporary_folder() -> Path:
    """Gives the outbox's folder for a user with no home. If none is safe, gives an unusable one."""
    import tempfile  # Slow to load, and most users have a home.

    if sys.platform != "win32":
        with contextlib.suppress(OSError):
            folder = Path(tempfile.gettempdir(), f"convalesce-relay-{os.geteuid()}")
            folder.mkdir(0o700, exist_ok=True)
            # Another user could read our results there, or have us publish their files.
            found = folder.lstat()
            if found.st_uid == os.geteuid() and not found.st_mode & 0o022:
                return folder / _OUTBOX_NAME
    return Path(os.devnull, _OUTBOX_NAME)


class Host:
    """The parts that publish under one set of variables. A bad setting never raises here."""

    def __init__(self, environ: Mapping[str, str], resolved: ResolvedVariables) -> None:
        self._variables = variables = dict(resolved.variables)
        near_misses = NearMisses(environ, variables)
        secrets = (
            own_secrets(variables) + readable_properties(variables).secrets + near_misses.secrets
        )
        # A line for each bad setting that publishing can do without.
        self.warnings = near_misses.warnings
        unreadable = {**near_misses.unreadable, **resolved.problems}
        if near_misses.seal_public_key:
            variables["seal_public_key"] = near_misses.seal_public_key
        if "fingerprint_key" in unreadable:
            # Its owner chose a key that Convalesce does not know: the ingest key is no substitute.
            variables.pop("ingest_key", None)
        self.settings, problems = HostSettings.leniently(variables, unreadable)
        if "policy_file" in variables:
            self.warnings.append(
                "CONVALESCE_POLICY_FILE is applied by relays: to apply a policy on this host, "
                "before Kafka, set CONVALESCE_HOST_POLICY_FILE"
            )

        # With a bad seal key, nothing may be written at all.
        self.seal_problem = problems.pop("seal_public_key", "")
        # Why there is no publisher, so that results are spooled.
        self.publisher_problem = near_misses.pause
        self._topic = "" if "topic" in problems else self.settings.topic
        needed = _GATEWAY_SETTINGS if uses_gateway(variables) else _KAFKA_SETTINGS
        for name in [name for name in problems if name.startswith(needed)]:
            self.publisher_problem = problems.pop(name)

        self.builder = DraftBuilder(self.settings, secrets)
        self.packer = Packer(self.settings.max_body_bytes, self._make_sealer())
        self._persistent_folder = persistent_folder(self.settings.spool_dir)
        self._spool: Optional[Spool] = None
        self.publisher: Optional[Publisher] = None
        self.warned_of_clock = False
        # A line for each bad setting that has a safe value in its place.
        self.problems = [*problems.values(), *self.builder.problems]

    def connect(self, timeout: float) -> None:
        """Starts to connect in the background, or else sets `publisher_problem`."""
        settings, variables = self.settings, self._variables
        if self.publisher_problem or self.seal_problem or settings.dry_run or not settings.enabled:
            return
        try:
            self.publisher = open_publisher(settings, variables, timeout)
        except SettingsError as error:
            self.publisher_problem = str(error)
        except Exception as error:  # such as no thread to be had: the outbox still works
            self.publisher_problem = f"the publisher cannot start ({type(error).__name__})"

    def outbox_depth(self) -> Optional[int]:
        """Counts the waiting events. None if it cannot."""
        return self.spool().outbox.depth() if os.access(self._folder(), os.F_OK) else 0

    def outbox(self) -> Outbox:
        """Opens the outbox. Most hosts never need its code, so that is loaded only now."""
        from convalesce_emit_gx.outbox.store import Outbox

        return Outbox(self._folder(), self.settings.spool_max_bytes)

    def spool(self) -> Spool:
        """Gives the `Spool`, which adds results to the outbox and drains them from it."""
        from convalesce_emit_gx.outbox.spool import Spool  # Most hosts never spool.

        with no_fork():  # It also keeps two threads from making a spool each.
            if self._spool is None or self._spool.outbox.folder != self._folder():
                self._spool = Spool(self.outbox(), self._topic, self._variables, self.publisher)
                _finish_with_worker()
            return self._spool

    def try_once_more(self) -> None:
        """Publishes what this process has spooled, if it can within the deadline."""
        if self._spool:
            self._spool.try_once_more(self.settings.publish_timeout)

    def close(self, wait: float) -> None:
        """Stops the background threads, and waits at most this many seconds for each."""
        if self._spool:
            self._spool.close(wait)
        if self.publisher:
            self.publisher.close(wait)

    def _folder(self) -> Path:
        # A temporary one can be cleared away, and then made by another user, at any time.
        return self._persistent_folder or temporary_folder()

    def _make_sealer(self) -> Optional[Sealer]:
        try:
            return Sealer(self.settings.seal_public_key) if self.settings.seal_public_key else None
        except SettingsError as error:
            self.seal_problem = str(error)
            return None


class _CurrentHost:
    """Keeps the process's `Host`, and replaces it when the settings or the process change."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self._host: Optional[Host] = None
        self._built_from: object = None
        self._pid = os.getpid()

    def get(self) -> Host:
        """Gives the host for the present settings. It reads them, and their files, each time."""
        environ = may_be_ours(os.environ)
        resolved = read_secret_files(read_variables(environ))
        source = (environ, resolved, [_content(resolved.variables.get(name)) for name in _FILES])
        if self._pid != os.getpid():
            self.disown()
        with self.lock:
            if self._host is None or source != self._built_from:
                self.close()
                self._host, self._built_from = Host(environ, resolved), source
                self._host.connect(self._host.settings.publish_timeout)
                for line in (*self._host.problems, *self._host.warnings):
                    logger.warning("Convalesce: %s", line)
            return self._host

    def close(self, wait: float = 0.0) -> None:
        host, self._host = self._host, None
        if host and self._pid == os.getpid():
            host.close(wait)

    def finish(self) -> None:
        """Drains once more at exit, then closes the client, which could crash if left running."""
        try:
            if self._host and self._pid == os.getpid():
                self._host.try_once_more()
        finally:
            self.close(_EXIT_SECONDS)

    def disown(self) -> None:
        """Abandons the parent's client in a child: freeing it would wait for its threads."""
        if self._host and self._host.publisher:
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(self._host))
        self.lock, self._host, self._pid = threading.RLock(), None, os.getpid()


def _forget_unfinished_imports() -> None:
    """Lets a child import what another thread was importing at the fork, and now never finishes.

    A host loads much of its code on first use, and Python would wait for that thread for ever.
    """
    if among_greenlets():  # They live on in the child.
        return
    locks = getattr(sys.modules.get("_frozen_importlib"), "_module_locks", {})
    for name, reference in list(locks.items()):
        if getattr(reference(), "owner", None) not in (None, _thread.get_ident()):
            del locks[name]
            sys.modules.pop(name, None)


def _finish_with_worker() -> None:
    """Gives a `multiprocessing` worker its last try, since a forked one never runs `atexit`."""
    multiprocessing = sys.modules.get("multiprocessing")
    if multiprocessing and multiprocessing.parent_process():
        multiprocessing.util.Finalize(None, _current.finish, exitpriority=0)


def no_fork() -> contextlib.AbstractContextManager[bool]:
    """Puts off a fork in any other thread until the block ends."""
    return _current.lock


def _content(path: Optional[str]) -> Optional[bytes]:
    """Reads a settings file, to see whether it changed. A copied file can keep an old time."""
    with contextlib.suppress(OSError):
        return expand_home(path).read_bytes() if path else None
    return None


def flush(timeout: float = COMMAND_SECONDS) -> int:
    """Publishes what waits in the outbox, and returns how many entries still wait.

    It keeps trying for at most `timeout` seconds. The count includes entries that were set aside,
    and those for another cluster. It raises `OSError` only if the outbox cannot be counted.
    """
    end = time.monotonic() + timeout
    environ = may_be_ours(os.environ)
    # A host of its own, since the process's publisher gives up after a checkpoint's deadline.
    host = Host(environ, read_secret_files(read_variables(environ)))
    outbox = host.outbox()
    if timeout > 0 and outbox.count(outbox.queues(), at_most=1):
        with exceptions_deferred():
            host.connect(min(max(timeout, 1), _LONGEST_REQUEST_SECONDS))
            try:
                host.spool().drain_until(end)
            finally:
                host.close(_EXIT_SECONDS)
        if host.publisher is None:
            cause = host.publisher_problem or host.seal_problem or SWITCHED_OFF
            logger.warning("Convalesce: the outbox was not flushed: %s", cause)
    return outbox.count([*outbox.queues(), outbox.aside])


def connect_early() -> None:
    """Starts to connect if a checkpoint is being run, for which GX makes its actions afresh.

    One that is only being defined may never run: in a DAG file, or before workers are forked.
    """
    frame: Optional[FrameType] = sys._getframe()
    while frame := frame and frame.f_back:
        if frame.f_code.co_name == "run" and frame.f_globals.get("__name__") == _CHECKPOINTS:
            connect_now()
            return


def connect_now() -> None:
    """Starts to connect, so that Kafka's handshakes overlap GX's work. Waits for nothing."""
    # Whatever goes wrong will go wrong again, and be reported, with the first result.
    with exceptions_deferred(), contextlib.suppress(Exception):
        current_host()


_current = _CurrentHost()
current_host = _current.get

atexit.register(_current.finish)
if hasattr(os, "register_at_fork"):
    # A child must not inherit a host that is half built.
    os.register_at_fork(
        before=lambda: _current.lock.acquire(),
        after_in_parent=lambda: _current.lock.release(),
        after_in_child=_current.disown,
    )
    os.register_at_fork(after_in_child=_forget_unfinished_imports)
