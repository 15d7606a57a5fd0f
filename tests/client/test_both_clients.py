"""`Client` and `AsyncClient` against a scripted service."""

import asyncio
import inspect
import json
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from unittest import mock

import pytest

from distill_pipeline import (
    AsyncClient,
    Client,
    Order,
    OutcomeUnknown,
    Status,
    StillRunning,
    TaskNotFound,
    Unavailable,
    calls,
)
from tests.harness import proxy
from tests.harness.answers import ACCEPTED, CHALLENGE, KEY, QUOTED, showing, task

ORDER = Order(price=1, network="eip155:8453", body="{}", payment="e30=")
LATER = {"status": "archived", "novel": {"n": 1}}


@pytest.fixture(params=[Client, AsyncClient])
def ask(request, pauses, monkeypatch):
    """Makes one call with each kind of client."""
    monkeypatch.setattr("distill_pipeline.async_client.sleep", mock.AsyncMock())

    def blocking(url, call, **settings):
        with Client(url, KEY, **settings) as client:
            answer = call(client)
            return list(answer) if inspect.isgenerator(answer) else answer

    async def awaited(url, call, **settings):
        async with AsyncClient(url, KEY, **settings) as client:
            answer = call(client)
            return [one async for one in answer] if inspect.isasyncgen(answer) else await answer

    if request.param is Client:
        return blocking
    return lambda *arguments, **settings: asyncio.run(awaited(*arguments, **settings))


@contextmanager
def dripping(opening):
    """Sends the opening of an answer, and then bytes without end. `left` is set on a hang-up."""
    over, left = threading.Event(), threading.Event()

    def drip():
        with suppress(OSError), server.accept()[0] as line:
            line.sendall(opening)
            while not over.wait(0.01):
                line.sendall(b"x")
        left.set()

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=drip, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.getsockname()[1]}", left
        finally:
            over.set()


IN_HEADERS, IN_BODY = b"HTTP/1.1 200 OK\r\nX-Slow: ", b"HTTP/1.1 200 OK\r\n\r\n"


def test_both_clients_have_the_same_calls_with_the_same_arguments():
    def surface(kind):
        names = ["__init__", *(name for name in vars(kind) if name[0] != "_")]
        members = {name: getattr(kind, name) for name in names}
        return {
            name: callable(member) and inspect.signature(member).parameters
            for name, member in members.items()
        }

    assert surface(Client) == surface(AsyncClient)
    assert [*surface(Client)["run"]] == ["self", "pipeline", "payload", "timeout", "options"]


def test_a_run_pays_once_through_faults_and_follows_its_task(ask, service):
    service.script(CHALLENGE, proxy.dropping, ACCEPTED, showing("running"), showing())
    assert ask(service.url, lambda client: client.run(["trace"])).status == "completed"
    assert [seen.payment for seen in service.paid] == [service.paid[0].payment] * 2


def test_a_watch_gives_each_status_until_the_end(ask, service):
    service.script(showing("queued"), proxy.replying(502), showing("running"), showing())
    seen = ask(service.url, lambda client: client.watch("t"))
    assert [status.status for status in seen] == ["queued", "running", "completed"]


@pytest.mark.parametrize("opening", [IN_HEADERS, IN_BODY], ids=["headers", "body"])
def test_a_dripping_answer_to_a_payment_ends_in_doubt_with_the_order(ask, opening):
    with dripping(opening) as (url, left):
        with pytest.raises(OutcomeUnknown, match="Timeout") as raised:
            ask(url, lambda client: client.send(ORDER), retries=0, request_timeout=0.3)
        assert opening is IN_HEADERS or left.wait(30)
    assert raised.value.order == ORDER


@pytest.mark.parametrize("call", ["wait", "watch"])
def test_a_dripping_answer_cannot_outlast_a_wait(ask, monkeypatch, call):
    monkeypatch.setattr(calls, "GRACE", 0.1)
    with dripping(IN_BODY) as (url, _), pytest.raises(StillRunning) as raised:
        ask(url, lambda client: getattr(client, call)("t", timeout=0.1), request_timeout=3600)
    assert raised.value.task_id == "t"


def test_no_retry_is_waited_for_that_would_come_after_the_timeout(ask, service):
    service.script(proxy.replying(503, headers={"Retry-After": "25"}), showing())
    with pytest.raises(Unavailable):
        ask(service.url, lambda client: client.wait("t", timeout=10))
    assert len(service.seen) == 1


def test_a_poll_is_held_for_less_than_a_request_may_take(ask, service):
    service.script(showing())
    ask(service.url, lambda client: client.wait("t"), request_timeout=10)
    assert service.seen[0].headers["prefer"] == "wait=5"


def test_a_download_is_followed_and_a_redirected_payment_is_not(ask, service):
    moved = proxy.replying(307, headers={"Location": f"{service.url}/elsewhere"})
    service.script(moved, showing(), moved)
    assert ask(service.url, lambda client: client.status("t")).ended
    with pytest.raises(OutcomeUnknown):
        ask(service.url, lambda client: client.send(ORDER))
    assert [seen.path.split("/")[-1] for seen in service.seen] == ["t", "elsewhere", "invoke"]


def test_the_blocking_client_works_in_threads_and_inside_an_event_loop(service):
    service.behave = showing()

    async def in_a_loop():
        return client.status("t")

    with Client(service.url) as client, ThreadPoolExecutor(4) as pool:
        statuses = [*pool.map(client.status, "tttt"), asyncio.run(in_a_loop())]
    assert [status.status for status in statuses] == ["completed"] * 5


@pytest.mark.parametrize("answered", [[], [ACCEPTED]], ids=["paying", "waiting"])
def test_a_canceled_run_keeps_its_order_until_it_is_resumed(service, answered):
    arrived, release = threading.Event(), threading.Event()

    def held(seen, forward):
        arrived.set()
        release.wait(30)
        return forward()

    async def cancel_and_resume():
        async with AsyncClient(service.url, KEY) as client:
            running = asyncio.create_task(client.run(["trace"]))
            await asyncio.to_thread(arrived.wait, 30)
            running.cancel()
            with pytest.raises(asyncio.CancelledError):
                await running
            release.set()
            [order] = client.interrupted
            return (await client.resume(order)).task_id, client.interrupted

    service.script(CHALLENGE, *answered, held, ACCEPTED)
    assert asyncio.run(cancel_and_resume()) == ("t", [])
    assert [seen.payment for seen in service.paid] == [service.paid[0].payment] * 2


def test_ctrl_c_while_paying_keeps_the_order_and_the_doubt(service, monkeypatch):
    monkeypatch.setattr("distill_pipeline.client.sleep", mock.Mock(side_effect=KeyboardInterrupt))
    throttled = proxy.replying(429, headers={"Retry-After": "600"})
    service.script(CHALLENGE, proxy.dropping, throttled)
    with Client(service.url, KEY) as client:
        with pytest.raises(KeyboardInterrupt):
            client.submit(["trace"])
        with pytest.raises(OutcomeUnknown):
            client.send(*client.interrupted)


def test_an_interrupted_order_whose_task_has_expired_leaves_the_list(service, monkeypatch):
    monkeypatch.setattr("distill_pipeline.client.sleep", mock.Mock(side_effect=KeyboardInterrupt))
    expired = proxy.replying(410, {"error": "Expired.", "code": "task_expired", "task_id": "t"})
    service.script(CHALLENGE, proxy.dropping, expired)
    with Client(service.url, KEY) as client:
        with pytest.raises(KeyboardInterrupt):
            client.submit(["trace"])
        with pytest.raises(TaskNotFound):
            client.resume(*client.interrupted)
        assert client.interrupted == []


def test_unknown_fields_and_statuses_are_kept_at_every_depth(ask, service):
    call = {"agent": "feed", "payment": {"pay_to": "0x1", **LATER}, **LATER}
    receipt = task()["payment"] | LATER | {"refund": LATER}
    steps = [{"agent": "feed", "calls": [call], **LATER}]
    service.script(showing(steps=steps, payment=receipt, **LATER))

    status = ask(service.url, lambda client: client.status("t"))

    [step], payment = status.steps, status.payment
    for part in (status, step, step.calls[0], step.calls[0].payment, payment, payment.refund):
        assert (part.status, part.novel) == ("archived", {"n": 1})
    assert json.loads(status.model_dump_json())["steps"][0]["calls"][0]["novel"] == {"n": 1}


def test_an_unknown_status_has_ended_once_it_has_a_time_of_completion(ask, service):
    service.script(showing("paused"), showing("archived", completed_at="2026-06-02T10:00:01Z"))
    assert ask(service.url, lambda client: client.wait("t")).status == "archived"


def test_the_schema_lists_todays_statuses():
    schema = Status.model_json_schema()
    words = ["queued", "running", "completed", "partial", "failed"]
    assert schema["properties"]["status"]["enum"] == words
    assert schema["$defs"]["Receipt"]["properties"]["status"]["enum"][-1] == "unpaid"


def test_the_command_shows_statuses_that_it_does_not_know(command, service):
    steps = [{"agent": "feed", "status": "vetoed"}]
    payment = task()["payment"] | {"fees": 1, "refund": {"status": "escrowed"}}
    ended = showing("archived", steps=steps, payment=payment, completed_at="2026-06-02T10:00:01Z")
    service.script(ended, showing("paused"))

    over, paused = (command("status", "t", "--url", service.url) for _ in range(2))

    assert (over.code, paused.code) == (4, 5)
    assert all(word in over.out for word in ("Archived", "vetoed", "escrowed"))


def test_a_published_workflow_goes_by_its_name(ask, service):
    service.script(QUOTED)
    ask(service.url, lambda client: client.quote(workflow="price", payload={"a": 1}))
    assert service.seen[0].json == {"workflow": "price", "payload": {"a": 1}}


@pytest.mark.parametrize(
    ("steps", "name"), [("price", None), (["trace"], "price"), (None, {"steps": []})]
)
def test_a_name_and_steps_cannot_stand_in_for_each_other(steps, name):
    with Client("http://127.0.0.1:1") as client, pytest.raises(TypeError, match='workflow="NAME"'):
        client.quote(steps, workflow=name)
