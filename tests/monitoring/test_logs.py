import json
import signal
import subprocess
import sys

from tests.harness import DECISIONS, ORDERGATE, Gateway, batch, sell

ZEROS = batch(*(sell(f"T{number}", pct=0) for number in range(1000)))


def piped(folder):
    gateway = Gateway(folder)
    argv = [ORDERGATE, "serve", "--port", "0", "--config", gateway.config]
    gateway.process = subprocess.Popen(argv, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    gateway.url = gateway.process.stdout.readline().decode().split()[-1]
    return gateway


def test_a_log_that_nobody_reads_holds_up_nothing_and_counts_what_it_drops(tmp_path):
    gateway, checks = piped(tmp_path), 100
    try:
        for _ in range(checks):
            assert gateway.call("POST", "/v1/check", ZEROS).status == 200
        assert gateway.call("POST", DECISIONS, batch()).status == 200
    finally:
        gateway.process.send_signal(signal.SIGTERM)
    lines = [json.loads(line) for line in gateway.process.communicate()[1].splitlines()]
    (dropped,) = (line["count"] for line in lines if line["event"] == "log_lines_dropped")
    assert dropped + sum(line["event"] == "action_rejected" for line in lines) == checks * 1000


def test_half_a_surrogate_pair_is_escaped_and_the_rest_of_the_line_is_kept():
    code = r"from gateway.monitoring.logs import *; configure_logging(); log.warning('odd', text='é\ud800', count=2)"
    line = json.loads(subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stderr)
    assert line.pop("time").endswith("Z")
    assert line == {"event": "odd", "level": "warning", "text": "é\\ud800", "count": 2}


def test_a_full_pipe_that_does_not_block_loses_no_line():
    """A parent, such as Node, may hand on a pipe in that mode."""
    code = """import os; from gateway.monitoring.logs import *
os.set_blocking(2, False); configure_logging(); write_lines([{"number": it} for it in range(100_000)])"""
    lines = subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stderr.splitlines()
    assert lines == [b'{"number":%d}' % it for it in range(100_000)]
