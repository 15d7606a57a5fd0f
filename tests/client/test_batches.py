"""A batch's options and rows, in both clients."""

import asyncio
from decimal import Decimal

import pytest

from distill_pipeline import AsyncClient, Client, TaskNotFound, TermsDeclined
from tests.harness import proxy
from tests.harness.answers import ACCEPTED, CHALLENGE, KEY, page

WORKFLOW = {"steps": [{"agent": "feed"}]}


def test_rows_are_sent_from_any_iterable_with_every_digit(service):
    service.script(CHALLENGE, ACCEPTED)
    rows = ({"n": Decimal(n)} for n in ("1.50", "2"))
    with Client(service.url, KEY) as client:
        client.submit(WORKFLOW, rows=rows, concurrency=3, max_failures=4, resume="t", redo=["a"])
    [paid] = service.paid
    assert b'"rows":[{"n":1.50},{"n":2}]' in paid.body
    assert [paid.json[name] for name in ("concurrency", "max_failures", "redo")] == [3, 4, ["a"]]


@pytest.mark.parametrize("rows", ["rows.csv", {"site": "a"}])
def test_a_name_or_a_single_row_is_not_taken_for_rows(service, rows):
    with Client(service.url) as client, pytest.raises(TypeError, match="list of objects"):
        client.quote(WORKFLOW, rows=rows)


def test_a_batchs_budget_takes_the_place_of_max_price(service):
    service.behave = CHALLENGE
    with Client(service.url, KEY, max_price=1) as client:
        assert client.prepare(WORKFLOW, rows=[{}], budget=30000).price == 30000
        with pytest.raises(TermsDeclined):
            client.prepare(WORKFLOW, rows=[{}])


@pytest.mark.parametrize(("own", "batchs"), [(None, 29999), (29999, 30000)])
def test_nothing_is_signed_over_the_batchs_budget_or_the_clients(service, own, batchs):
    service.behave = CHALLENGE
    with Client(service.url, KEY, budget=own) as client, pytest.raises(TermsDeclined):
        client.prepare(WORKFLOW, rows=[{}], budget=batchs)


def blocking(url):
    with Client(url) as client:
        return list(client.rows("t"))


def awaited(url):
    async def read():
        async with AsyncClient(url) as client:
            return [row async for row in client.rows("t")]

    return asyncio.run(read())


@pytest.mark.parametrize("read", [blocking, awaited])
def test_rows_are_read_across_pages_in_order(service, read):
    service.script(page("a", "b", next_cursor="2"), page("c", start=2))
    assert [(row.index, row.output) for row in read(service.url)] == [*enumerate("abc")]
    assert service.seen[1].path.endswith("/rows/t?limit=500&cursor=2")


def test_an_expired_batch_is_named_in_the_error(service):
    service.script(proxy.replying(404, {"error": "Gone.", "code": "task_not_found"}))
    with pytest.raises(TaskNotFound) as raised:
        blocking(service.url)
    assert raised.value.task_id == "t"
