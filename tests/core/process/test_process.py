import itertools
import sys
import time
from pathlib import Path

import pytest

from llearn.core import Jobs, Limits
from llearn.core.process.run import run


def has_ended(pid):
    """Wait a moment for a process to be gone, or to be only a zombie."""
    for _ in range(200):
        try:
            if Path(f"/proc/{pid}/stat").read_text().split()[2] == "Z":
                return True
        except OSError:
            return True
        time.sleep(0.02)
    return False


def test_the_environment_is_hidden(monkeypatch):
    monkeypatch.setenv("SECRET", "hunter2")
    assert b"hunter2" not in run(["env"]).stdout


def test_a_time_limit_ends_the_whole_process_group(tmp_path):
    script = f"sleep 60 & echo $! > {tmp_path}/child; wait"
    assert run(["sh", "-c", script], limits=Limits(seconds=1)).timed_out
    assert has_ended(int((tmp_path / "child").read_text()))


def test_memory_is_capped():
    script = "import time; time.sleep(0.3); bytearray(1 << 30)"
    finished = run([sys.executable, "-c", script], limits=Limits(memory_bytes=200 << 20))
    assert "MemoryError" in finished.stderr


def test_results_keep_the_order_of_their_items():
    def work(number):
        time.sleep((number % 3) / 500)
        return number * 2

    with Jobs(4).map(work, range(200), "doubling") as results:
        assert list(results) == list(range(0, 400, 2))


def test_leaving_a_map_kills_what_still_runs(tmp_path):
    def work(seconds):
        return run(["sh", "-c", f"echo $$ > {tmp_path}/{seconds}; sleep {seconds}"])

    def interrupt():
        with Jobs(2).map(work, [1, 600], "sleeping") as results:
            next(results)
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        interrupt()
    assert has_ended(int((tmp_path / "600").read_text()))


def test_a_map_reads_endless_items_only_a_little_ahead():
    items = itertools.count()
    with Jobs(2).map(str, items, "spelling") as results:
        assert list(itertools.islice(results, 3)) == ["0", "1", "2"]
    assert next(items) < 100
