"""Requests are counted, and waiting work is named, however tasks and threads take turns."""

import pytest

from harness import record
from judging import assert_quiet, stored_report

START = """
import asyncio, queue, threading, time
import torch
torch.set_grad_enabled(False)
net = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.ReLU()).requires_grad_(False)
kept = []
"""
OUTPUT = 32 * 64 * 4

DISPATCHERS = {
    "coroutines": """
async def handle(number):  # handler
    x = torch.ones(32, 64)
    for _ in range(number % 3):
        await asyncio.sleep(0)
    kept.append(net(x))
    await asyncio.sleep(0)
    x.sum()
async def main():
    for _ in range(30):
        await asyncio.gather(*map(handle, range(5)))
asyncio.run(main())
""",
    "a-thread-each": """
x = torch.ones(32, 64)
def handle():  # handler
    kept.append(net(x))
for _ in range(150):
    thread = threading.Thread(target=handle)
    thread.start()
    thread.join()
""",
    "greenlets": """
import greenlet
main = greenlet.getcurrent()
def handle():  # handler
    x = torch.ones(32, 64)
    main.switch()
    kept.append(net(x))
for _ in range(30):
    for task in [greenlet.greenlet(handle) for _ in range(5)] * 2:
        task.switch()
""",
}


@pytest.mark.parametrize("name", DISPATCHERS)
def test_calls_are_counted_and_give_the_rate(tmp_path, name):
    run = record(tmp_path, START + DISPATCHERS[name])
    (finding,) = run.findings
    loop = finding["loop"]
    assert (loop["line"], loop["counts"]) == (run.line("# handler"), "calls")
    assert loop["iterations"] == pytest.approx(150, abs=1)
    assert finding["blame"]["line"] == run.line("kept.append")
    assert finding["tensor_bytes_per_iteration"] == pytest.approx(OUTPUT, rel=0.2)
    assert "on every call of `handle`" in run.text


def test_a_server_is_told_its_rate_for_each_request():
    (finding,) = stored_report("thread-per-request-sessions.faulty")["findings"]
    assert "on every request to `do_GET` at train.py:14" in finding["summary"]
    assert finding["tensor_bytes_per_iteration"] == pytest.approx(32 * 128 * 4, rel=0.1)
    assert "maxlen" in finding["advice"]


def test_threads_are_blamed_where_they_start_and_found_where_they_wait():
    (finding,) = stored_report("prefetcher-left-behind.faulty")["findings"]
    assert "threading.Thread(" in finding["blame"]["source"]
    assert "ahead.put(" in finding["waiting"]["at"]["source"]


ROUTES = """
routes = []
for number in range(10):
    source = f"async def route_{number}(): net(torch.ones(8, 64))"
    exec(compile(source, __file__, "exec"))
    routes.append(globals()[f"route_{number}"])
async def leaky():  # handler
    kept.append(net(torch.ones(32, 64)))
async def main():
    for number in range(150):
        await asyncio.gather(*(route() for route in routes + [leaky] * (number < 40)))
asyncio.run(main())
"""


@pytest.mark.slow
def test_one_route_of_many_leaks_and_is_then_no_longer_called(tmp_path):
    run = record(tmp_path, START + ROUTES)
    (finding,) = run.findings
    assert finding["loop"]["line"] == run.line("# handler")
    assert finding["tensor_bytes_per_iteration"] == pytest.approx(OUTPUT, rel=0.2)
    assert run.report["processes"][0]["censuses"] < 15


WAITING = {
    "greenlets": (
        "tasks-pile-up",
        "main.switch()",
        """
import greenlet
main = greenlet.getcurrent()
def audit(output):
    main.switch()
for _ in range(60):
    kept.append(greenlet.greenlet(audit))
    kept[-1].switch(net(torch.ones(32, 64)))
""",
    ),
    "tasks-that-only-the-event-loop-has": (
        "tasks-pile-up",
        "sleep(600)",
        """
async def expire(output):
    await asyncio.sleep(600)
async def main():
    for _ in range(60):
        asyncio.create_task(expire(net(torch.ones(32, 64))))
        await asyncio.sleep(0)
asyncio.run(main())
""",
    ),
    "timers": (
        "threads-pile-up",
        "timer.start()",
        """
for _ in range(60):
    timer = threading.Timer(600, print, [net(torch.ones(32, 64))])
    timer.daemon = True
    timer.start()
""",
    ),
    "a-queue-whose-consumer-keeps-up-in-the-end": (
        "backlog",
        "waiting.put",
        """
waiting = queue.Queue()
for step in range(200):
    waiting.put(net(torch.ones(32, 64)))
    if step > 160:
        waiting.get()
""",
    ),
    "a-deque": (
        "backlog",
        "pending.append",
        """
import collections
pending = collections.deque()
for step in range(120):
    pending.append(net(torch.ones(64, 64)))
    if step % 2:
        pending.popleft()
""",
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", WAITING)
def test_what_waits_is_named(tmp_path, name):
    kind, line, source = WAITING[name]
    run = record(tmp_path, START + source)
    (finding,) = run.findings
    assert (finding["kind"], finding["blame"]["line"]) == (kind, run.line(line))
    assert finding["tensor_bytes_per_iteration"] == pytest.approx(OUTPUT, rel=0.2)


@pytest.mark.slow
def test_what_native_code_keeps_for_each_waiting_thread_is_no_leak_of_its_own(tmp_path):
    source = """
import ctypes
never, started = threading.Event(), threading.Semaphore(0)
def serve():
    output = net(torch.ones(32, 64))
    ctypes.pythonapi.PyMem_RawMalloc(200_000)
    started.release()
    never.wait()
for _ in range(60):
    threading.Thread(target=serve, daemon=True).start()
    started.acquire()
"""
    (finding,) = record(tmp_path, START + source).findings
    assert finding["kind"] == "threads-pile-up"
    assert finding["host_bytes_per_iteration"] > 150_000


HEALTHY = {
    "more-and-more-clients": """
async def handle():
    output = net(torch.ones(32, 64))
    await asyncio.sleep(0.001)
    output.sum()
async def main():
    for clients in range(1, 30):
        await asyncio.gather(*(handle() for _ in range(clients)))
asyncio.run(main())
""",
    "a-bounded-queue-that-never-fills": """
waiting = queue.Queue(maxsize=200)
for step in range(120):
    waiting.put(net(torch.ones(32, 64)))
    if step % 2:
        waiting.get()
""",
    "a-pool-that-starts-its-threads-as-needed": """
from concurrent.futures import ThreadPoolExecutor
def handle(_):
    output = net(torch.ones(32, 64))
    time.sleep(0.05)
    return output.sum().item()
with ThreadPoolExecutor(32) as pool:
    sum(pool.map(handle, range(200)))
""",
}


@pytest.mark.slow
@pytest.mark.parametrize("name", HEALTHY)
def test_work_in_hand_is_no_leak(tmp_path, name):
    assert_quiet(record(tmp_path, START + HEALTHY[name]).report)
