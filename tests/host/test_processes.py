import signal
from concurrent.futures import ThreadPoolExecutor

from tests.support.events import ids_of
from tests.support.hosts import BAD_KAFKA, finish


def assert_all_published(host, results, count):
    assert [result["status"] for result in results] == ["published"] * count
    assert sorted(host.ids()) == sorted(ids_of(results))


def test_threads_share_one_producer(host):
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda _: host.emit(), range(200)))
    assert_all_published(host, results, 200)


def test_children_forked_after_a_publish_may_end_in_any_way(host):
    script = """
        import gc
        publish()
        for publishes in (True, False):
            for leave in (os._exit, sys.exit):
                if not os.fork():
                    if publishes:
                        publish()
                    gc.collect()
                    leave(0)
                assert os.wait()[1] == 0
        publish()
        os._exit(0)
    """
    results, _ = finish(host.start(script))
    assert_all_published(host, results, 4)


def test_a_fork_while_other_threads_publish_and_spool_holds_no_lock(host):
    script = """
        import logging, threading
        logging.disable()
        publish()  # Connects first: a fork during a name look-up leaves libc's lock held.
        done = threading.Event()
        def keep_going():
            while not done.is_set():
                publish()
        threads = [threading.Thread(target=keep_going) for _ in range(2)]
        for thread in threads:
            thread.start()
        for _ in range(8):
            if not os.fork():
                publish()
                os._exit(0)
            assert os.wait()[1] == 0
        done.set()
    """
    spooled, _ = finish(host.start(script, **BAD_KAFKA))
    published, _ = finish(host.start(script))
    host.flush()
    assert {result["status"] for result in spooled} == {"spooled"}
    assert {result["status"] for result in published} == {"published"}
    assert set(host.ids()) == set(ids_of(spooled + published))


def test_a_fork_while_another_thread_loads_the_outbox_does_not_wait_for_it(host):
    script = """
        import logging, threading
        logging.disable()
        parent, loading, forked = os.getpid(), threading.Event(), threading.Event()
        def pause(event, arguments):
            if os.getpid() == parent and event == "import" and "outbox.store" in arguments[0]:
                loading.set()
                forked.wait()
        sys.addaudithook(pause)
        threading.Thread(target=publish).start()
        assert loading.wait(30)
        if not os.fork():
            publish()
            os._exit(0)
        forked.set()
        assert os.wait()[1] == 0
    """
    results, _ = finish(host.start(script, **BAD_KAFKA))
    assert [result["status"] for result in results] == ["spooled", "spooled"]


def test_processes_fill_and_drain_one_outbox_together(host):
    script = """
        import logging
        logging.disable()
        for _ in range(60):
            publish()
    """
    processes = [host.start(script, **settings) for settings in (BAD_KAFKA, BAD_KAFKA, {}, {})]
    results = [result for process in processes for result in finish(process)[0]]
    assert host.flush().remaining == 0
    assert len(results) == 240
    assert set(host.ids()) == set(ids_of(results))


def test_the_size_bound_holds_across_processes(lone_host):
    script = """
        import logging
        logging.disable()
        for _ in range(40):
            publish()
    """
    processes = [lone_host.start(script, SPOOL_MAX_BYTES=30_000) for _ in range(3)]
    statuses = [result["status"] for process in processes for result in finish(process)[0]]
    report = lone_host.outbox()
    assert statuses.count("spooled") == report.waiting
    assert 27_000 < report.bytes < 33_000


def test_a_process_frozen_with_the_outboxs_locks_holds_nobody_up(host):
    host.configure(**BAD_KAFKA).emit()
    script = f"""
        import signal
        from pathlib import Path
        from convalesce_emit_gx.outbox.store import locked
        folder = Path({str(host.outbox().folder)!r})
        with locked(folder / "usage.lock", 1), locked(folder / "drain.lock", 1):
            print(flush=True)
            os.kill(os.getpid(), signal.SIGSTOP)
    """
    frozen = host.start(script)
    try:
        frozen.stdout.readline()
        assert host.emit()["status"] == "spooled"
        assert host.configure().emit()["status"] == "published"
        assert len(host.waiting_files()) == 2
    finally:
        frozen.send_signal(signal.SIGKILL)
        frozen.communicate()
    assert host.flush().published == 2


def test_a_plain_host_loads_only_what_it_needs(host):
    script = """
        publish()
        heavy = ("confluent_kafka.schema_registry", "confluent_kafka.admin", "nacl", "pydantic",
                 "rich", "typer", "great_expectations")
        assert not [name for name in heavy if name in sys.modules]
    """
    results, errors = finish(host.start(script))
    assert_all_published(host, results, 1)
    assert errors == ""
