"""`pipeline agents import`, from files and from a server's pages."""

import json
from urllib.parse import parse_qsl, urlsplit

import pytest

from distill_pipeline.importing import source
from tests.harness.listings import MARKET, OTHER_PAYEE, PAYEE, challenge, older
from tests.harness.proxy import encode, replying


@pytest.fixture
def run(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(source, "sleep", lambda _: None)

    def run(listing, *options):
        if not isinstance(listing, str):
            (tmp_path / "listing.json").write_text(json.dumps(listing), encoding="utf-8-sig")
            listing = "listing.json"
        ran = command("agents", "import", listing, "--file", "agents.json", *options)
        file = tmp_path / "agents.json"
        ran.entries = list(json.loads(file.read_bytes()).values()) if file.exists() else None
        return ran

    return run


def paged(seen, _):
    offset = int(dict(parse_qsl(urlsplit(seen.path).query)).get("offset", 0))
    paging = {"limit": 5, "offset": offset, "total": len(MARKET)}
    return replying(200, {"items": MARKET[offset : offset + 5], "pagination": paging})(seen, _)


def test_it_reports_what_it_left_out_and_what_has_changed(run):
    ran = run({"items": [older(), older("http://localhost/\x1b[2J"), older("http://localhost/")]})
    assert (ran.code, len(ran.entries)) == (0, 1)
    assert "Left out  http://localhost/ has a URL that must have a public host" in ran.out
    assert "\x1b" not in ran.out

    moved = [older(terms={"payTo": OTHER_PAYEE})]
    ran = run(moved)
    assert f"payee {PAYEE} → {OTHER_PAYEE}" in ran.out
    assert ran.entries[0]["pay_to"] == PAYEE
    assert run(moved, "--accept-changes").entries[0]["pay_to"] == OTHER_PAYEE
    assert len(run([older("http://localhost/")], "--allow-host", "LocalHost").entries) == 2


def test_every_page_of_a_url_is_read_through_a_passing_fault(run, service):
    service.script(paged, replying(429), paged, replying(503), paged)
    ran = run(f"{service.url}/resources?type=http")

    assert (ran.code, len(ran.entries)) == (0, len(MARKET))
    assert all("type=http" in seen.path for seen in service.seen)


def test_a_sellers_own_402_is_a_listing(run, service):
    service.script(replying(402, headers={"PAYMENT-REQUIRED": encode(challenge()["body"])}))
    [entry] = run(f"{service.url}/sky", "--allow-host", "127.0.0.1").entries
    assert (entry["url"], entry["pay_to"]) == (f"{service.url}/sky", PAYEE)


@pytest.mark.parametrize(
    ("answers", "cause"),
    [
        ([paged, replying(404)], "HTTP 404"),
        ([replying(200, "<html>")], "is not JSON"),
        ([replying(200, {"hello": 1})], "is not a listing"),
        ([replying(200, {"items": [1], "pagination": {"total": 9}})] * 2, "the same page"),
    ],
)
def test_a_source_that_cannot_be_read_whole_changes_nothing(run, service, answers, cause):
    service.script(*answers)
    ran = run(service.url)

    assert (ran.code, ran.entries) == (1, None)
    assert cause in ran.err


def test_a_missing_file_is_named_as_the_cause(run):
    assert "No such file" in run("absent.json").err
