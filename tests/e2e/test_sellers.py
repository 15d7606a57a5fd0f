"""Any x402 service as a registry entry: probed, added, chained and wired, at real sizes."""

import json
from contextlib import ExitStack

import pytest
from flask import Flask, Response, request
from typer.testing import CliRunner
from x402.extensions.bazaar import declare_discovery_extension

from distill_pipeline.cli import app as command
from distill_pipeline.sandbox.market import paywalled, sample_rows, serve
from pipeline_core.protocol import limits
from tests.harness.caller import LOG, SHIELD_INPUT, eventually
from tests.harness.fresh import http_event
from tests.harness.proxy import proxy_to, replying
from tests.harness.rig import open_rig

pytestmark = pytest.mark.deep
PAYEE = "0x" + "5e" * 20


def sellers(facilitator_url):
    """A JSON seller and a GET seller behind the official SDK's paywall, and two free services."""

    def build(route, view, price, schema):
        method, path = route.split()
        app = Flask(path)
        app.route(path, methods=[method])(view)
        if not price:
            return app, path
        example = dict.fromkeys(schema["required"], "x")
        kind = {"body_type": "json"} if method == "POST" else {}
        bazaar = declare_discovery_extension(input=example, input_schema=schema, **kind)
        terms = {"price": price, "pay_to": PAYEE, "facilitator_url": facilitator_url}
        return paywalled(app, route, **terms, extensions=bazaar), path

    def shout():
        return {"shouted": request.json["text"].upper(), "got": sorted(request.json)}

    def weather():
        return {"forecast": f"sun in {request.args['city']}", "query": request.args.to_dict()}

    def echo():
        return Response(request.get_data())

    def fill():
        return Response(b'{"filler":"%s"}' % (b"x" * request.json.get("size", 0)))

    def schema(required, **others):
        fields = {required: "string", **others}
        return {"properties": {k: {"type": v} for k, v in fields.items()}, "required": [required]}

    return {
        "shout": build("POST /shout", shout, 1500, schema("text")),
        "weather": build("GET /weather", weather, 700, schema("city", days="integer")),
        "echo": build("POST /echo", echo, 0, None),
        "fill": build("POST /fill", fill, 0, None),
    }


@pytest.fixture(scope="module")
def registry_file(tmp_path_factory):
    return tmp_path_factory.mktemp("registry") / "agents.json"


@pytest.fixture(scope="module")
def shared_rig(registry_file):
    with ExitStack() as servers:

        def added(market):
            for name, (app, path) in sellers(market.facilitator_url).items():
                url = servers.enter_context(serve(app)) + path
                arguments = ["agents", "add", name, url, "--file", str(registry_file)]
                CliRunner().invoke(command, arguments, catch_exceptions=False)
            return json.loads(registry_file.read_text())

        yield servers.enter_context(open_rig(agents=added))


def test_adding_a_service_writes_its_payee_price_and_inputs(rig, registry_file):
    entries = json.loads(registry_file.read_text())

    assert entries["weather"] | {"url": ""} == {
        "url": "",
        "protocol": "query",
        "network": "eip155:8453",
        "pay_to": PAYEE,
        "max_price": 700,
        "inputs": {"city": {"type": "string", "required": True}, "days": {"type": "integer"}},
    }
    assert (entries["shout"]["protocol"], entries["echo"]["max_price"]) == ("json", 0)


def test_stand_ins_chain_with_a_json_seller_and_a_get_seller(rig, caller):
    before = rig.market.balance(PAYEE)
    steps = [
        "trace",
        {"agent": "shout", "from": {"text": "/steps/0/output/steps/0/action"}},
        {"agent": "weather", "input": {"city": "São Paulo & 東京"}},
        {"agent": "forge", "from": {"task": "/steps/1/output/shouted"}, "input": {"score": "55"}},
    ]
    status = caller.run({"pipeline": steps, "payload": {"log": LOG, "days": 2}})

    assert status["pipeline"] == ["trace", "shout", "weather", "forge"]
    assert status["steps"][1]["output"] == {"shouted": "FETCH_DATA", "got": ["text"]}
    assert status["steps"][2]["output"]["query"] == {"city": "São Paulo & 東京", "days": "2"}
    assert (
        rig["forge"].paid[0].json["payload"].items() >= {"task": "FETCH_DATA", "score": 55}.items()
    )
    assert rig.market.balance(PAYEE) - before == 2200


def test_an_agent_that_nothing_matches_gets_what_has_accumulated(caller):
    status = caller.run({"pipeline": ["shield", "echo"], "payload": SHIELD_INPUT})
    assert status["final_output"] == status["steps"][0]["output"]
    assert status["steps"][1]["payment"] is None


def test_a_pointer_that_finds_nothing_fails_the_step_unpaid(rig, caller):
    before = rig.market.balance(PAYEE)
    steps = ["trace", {"agent": "shout", "from": {"text": "/steps/0/output/nope"}}]
    status = caller.run({"pipeline": steps, "payload": {"log": LOG}})

    assert (status["status"], status["failed_at"]) == ("partial", "shout")
    assert "/steps/0/output/nope" in status["error"]
    assert rig.market.balance(PAYEE) == before


def test_any_json_survives_the_trip_to_the_letter(rig, caller):
    numbers = b"[0.1,1E400,-0.0,0.30000000000000004,1.10,%s]" % (b"9" * 5000)
    text = '"深":"🎉 \\u0000 \\ud800 \\""'.encode()
    payload = b'{"":%s,%s,"deep":%s}' % (numbers, text, b"[" * 98 + b"]" * 98)
    body = b'{"pipeline":["echo","echo"],"callback_url":"https://your-agent.com/","payload":%s}'
    task_id = caller.submit(body % payload)

    delivered = rig.market.inbox.wait(task_id, 90).body
    assert delivered.count(payload) == 4  # each step, final_output and accumulated
    assert caller.poll(task_id).content == delivered


def test_ten_thousand_rows_arrive_whole_by_polling_and_by_webhook(rig, caller):
    rows = sample_rows(10_000)
    body = {
        "pipeline": ["refine"],
        "payload": {"data": rows},
        "callback_url": "https://your-agent.com/",
    }
    answer = caller.buy(body, {"Prefer": "wait=20"})
    assert answer.json().keys() == {"task_id", "status", "session_id"}
    task_id = answer.json()["task_id"]

    status = caller.wait(task_id)
    assert status["final_output"]["clean_data"] == status["accumulated"]["clean_data"] == rows
    assert json.loads(rig.market.inbox.wait(task_id, 90).body) == status

    # Polling again needs neither the outputs nor a second copy of the status.
    rig.settled(task_id)
    s3, bucket = rig.aws("s3"), rig.resource("Bucket")
    for entry in s3.list_objects_v2(Bucket=bucket, Prefix=f"{task_id}/data/")["Contents"]:
        s3.delete_object(Bucket=bucket, Key=entry["Key"])
    redirect = caller.poll(task_id, follow_redirects=False)
    assert redirect.status_code == 303
    assert "X-Amz-Expires=60" in redirect.headers["location"]
    assert caller.poll(task_id).json() == status


def test_nothing_passes_an_aws_size_limit_that_the_emulator_ignores(rig, caller):
    # Quotes double when Lambda escapes the body, so this status is 4.2 MB here and 8.4 MB there.
    task_id = caller.submit({"pipeline": ["echo"], "payload": {"quotes": '"' * 700_000}})
    caller.wait(task_id)
    response = rig.invoke("StatusFunction", http_event("GET", f"status/{task_id}"))
    assert response["statusCode"] == 303

    machine, arn = rig.aws("stepfunctions"), rig.execution_arn(task_id)
    eventually(lambda: machine.describe_execution(executionArn=arn)["status"] == "SUCCEEDED")
    history = machine.get_execution_history(executionArn=arn)["events"]
    assert max(len(json.dumps(event, default=str)) for event in history) < 1024  # of 256 KiB


def test_a_tasks_outputs_are_limited_together(caller):
    step = {"agent": "fill", "input": {"size": 8 * limits.MB - 100}}
    task_id = caller.submit({"pipeline": [step] * 4})
    eventually(lambda: caller.poll(task_id, follow_redirects=False).json()["status"] == "partial")

    status = caller.poll(task_id).json()
    assert [step["status"] for step in status["steps"]] == ["completed"] * 3 + ["failed"]
    assert "24 MB" in status["error"]


def test_a_routed_body_is_limited(caller):
    twice = {"agent": "echo", "from": {"a": "/steps/0/output", "b": "/steps/0/output"}}
    status = caller.run({"pipeline": [{"agent": "fill", "input": {"size": 5 * limits.MB}}, twice]})
    assert (status["failed_at"], "8 MB" in status["error"]) == ("echo", True)


def test_check_reports_agents_that_are_down_or_have_changed(pipeline, registry_file, tmp_path):
    assert pipeline("agents", "check", "--file", registry_file).returncode == 0

    entries = json.loads(registry_file.read_text())
    entries["shout"]["max_price"] = 1000
    entries["weather"]["pay_to"] = "0x" + "11" * 20
    entries["echo"]["url"] += "/gone"
    entries["gift"] = entries["fill"] | {"max_price": 5, "pay_to": PAYEE}
    (changed := tmp_path / "changed.json").write_text(json.dumps(entries))
    done = pipeline("agents", "check", "--file", changed)

    assert done.returncode == 1
    for report in (
        "echo: is down",
        "over its maximum of 1000",
        "another payee",
        "answers unpaid",
        "ok    fill",
    ):
        assert report in done.stdout


@pytest.mark.parametrize(
    ("answer", "says"),
    [
        (replying(402, {"x402Version": 1, "accepts": []}), "offers no scheme"),
        (replying(402, "pay up"), "402 without x402 terms"),
        (replying(400), "--sample"),
        (replying(200, "<html>"), "something other than JSON"),
    ],
)
def test_a_service_that_cant_be_paid_is_not_added(pipeline, tmp_path, answer, says):
    with proxy_to() as service:
        service.behave = answer
        done = pipeline("agents", "add", "old", service.url, "--file", tmp_path / "agents.json")

    assert (done.returncode, says in done.stderr) == (1, True)
    assert not (tmp_path / "agents.json").exists()


def test_a_sample_is_sent_to_a_get_service_as_its_query(pipeline, tmp_path):
    with proxy_to() as service:
        service.behave = lambda seen, forward: replying(200 if "city=Oslo" in seen.path else 400)(
            seen, forward
        )
        options = ["--protocol", "query", "--sample", '{"city": "Oslo"}', "--file", tmp_path / "a"]
        assert pipeline("agents", "add", "weather", service.url, *options).returncode == 0
    assert json.loads((tmp_path / "a").read_text())["weather"]["url"] == service.url


def test_adding_a_built_in_agent_again_moves_only_its_pins(rig, pipeline, tmp_path):
    file = tmp_path / "agents.json"
    assert (
        pipeline("agents", "add", "Forge", rig.market.agents["forge"], "--file", file).returncode
        == 0
    )
    assert json.loads(file.read_text())["forge"] == {
        "url": rig.market.agents["forge"],
        "network": "eip155:8453",
        "pay_to": rig.market.payees["forge"],
        "max_price": 20000,
        "protocol": "distill",
    }
