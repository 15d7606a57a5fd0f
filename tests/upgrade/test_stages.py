"""A task that a release left at any stage reaches its right end, and nothing is paid twice."""

import base64
import json
import re
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import pytest
from eth_account import Account

from tests.crash.evidence import movements
from tests.harness.caller import Caller, eventually
from tests.harness.fresh import stop_the_sweep
from tests.harness.rig import open_rig
from tests.upgrade.keys import key_of, wallet_parameters

# The stage → its end: the status, what the caller has spent, and what the agents were paid.
ENDS = {
    "charge unknown, landed": ("completed", 30000, [10000, 20000]),
    "charge unknown, never landing": ("failed", 0, []),
    "queued": ("completed", 30000, [10000, 20000]),
    "between steps": ("completed", 30000, [10000, 20000]),
    "between steps, large and subsidised": ("completed", 30000, [20000, 10000, 10000]),
    "step signed and unanswered": ("completed", 30000, [10000, 20000]),
    "step collected and unanswered": ("partial", 30000, [10000, 20000]),
    "last step done": ("completed", 30000, [10000]),
    "refund owed": ("partial", 12000, [10000]),
    "refund sent unheard": ("partial", 12000, [10000]),
    "webhook owed": ("completed", 30000, [10000]),
    "dead letter": ("completed", 30000, [10000]),
    "keyed claim": ("completed", 30000, [10000]),
    "workflow between strands": ("completed", 9000, [2000, 1000, 1000, 1000]),
}
# Seconds, so that the test need not wait out an authorization or a dead attempt's timeout.
_AGES = {"charge unknown, never landing": 400, "step collected and unanswered": 65}
_UNIX_TIME = re.compile(r"(?<![\w.-])17[89][0-9]{7}(?![\w-])")
_ENTRIES = re.compile(r'"entries":\{"size":\d+,"inline":"([^"]+)"\}')
FIXTURES = {
    p.stem: json.loads(p.read_text()) for p in sorted(Path(__file__).parent.glob("format-*"))
}
_WALLET = Account.from_key(key_of("wallet"))


class Upgrade:
    """Today's functions, given a release's items, its chain and its state machine's definition."""

    def __init__(self, rig, fixtures):
        self.rig, self.stages = rig, fixtures["stages"]
        self.callers = {
            name: Caller(rig.sandbox, account=Account.from_key(key_of(name)))
            for name in self.stages
        }
        self._signers = {caller.address.lower(): caller for caller in self.callers.values()}
        self._signers[_WALLET.address.lower()] = Caller(rig.sandbox, account=_WALLET)
        definition = re.sub(r"\$\{(\w+)Arn\}", self._function_arn, fixtures["definition"])
        rig.aws("stepfunctions").update_state_machine(
            stateMachineArn=rig.resource("StateMachine"), definition=definition
        )
        for name, stage in self.stages.items():
            self._restore(stage, age=_AGES.get(name, 0))
        self.statuses_on_opening = {name: self.status(name) for name in self.stages}

    def status(self, name):
        return self.callers[name].poll(self.stages[name]["task_id"]).json()

    def carry_on(self):
        """One execution at a time, which spares the emulator a worker for each."""
        for stage in self.stages.values():
            if stage["execution_state"]:
                self.rig.aws("stepfunctions").start_execution(
                    stateMachineArn=self.rig.resource("StateMachine"),
                    name=stage["task_id"],
                    input=json.dumps(stage["execution_state"]),
                )
                self.rig.drain()
        eventually(lambda: self.rig.sweep(time.time() + 60) or time.sleep(1) or self._settled())

    def _settled(self):
        return not self.rig.open_accounts()

    def _function_arn(self, placeholder):
        name = self.rig.resource(placeholder[1])
        return self.rig.aws("lambda").get_function_configuration(FunctionName=name)["FunctionArn"]

    def _rehome(self, stored):
        """From format 2, a task keeps the entries that it was sold with, URLs and all."""
        entries = json.loads(base64.b64decode(stored[1]))
        moved = {agent: entry | {"url": self.rig[agent].url} for agent, entry in entries.items()}
        text = json.dumps(moved).encode()
        return f'"entries":{{"size":{len(text)},"inline":"{base64.b64encode(text).decode()}"}}'

    def _restore(self, stage, age):
        """Only the clock, the transactions' hashes and the agents' ports have changed."""
        shift = int(time.time()) - stage["captured_at"] - age
        text = _UNIX_TIME.sub(lambda at: str(int(at[0]) + shift), json.dumps(stage["tables"]))
        for moved in stage["chain"]:
            signer = self._signers[moved["payer"]]
            paid = signer.transfer(moved["payee"], moved["amount"], moved["nonce"])
            text = text.replace(moved["transaction"], paid.transaction)
        rig = self.rig
        for table, items in json.loads(text).items():
            for item in items:
                if table == "TasksTable" and "document" in item:
                    item["document"]["S"] = _ENTRIES.sub(self._rehome, item["document"]["S"])
                rig.aws("dynamodb").put_item(TableName=rig.resource(table), Item=item)
        for key, body in stage["objects"].items():
            rig.aws("s3").put_object(
                Bucket=rig.resource("Bucket"), Key=key, Body=base64.b64decode(body)
            )
        for letter in stage["dead_letters"]:
            rig.aws("sqs").send_message(QueueUrl=rig.resource("DeadLetters"), MessageBody=letter)


@pytest.fixture(scope="module", params=FIXTURES)
def upgrade(request):
    with ExitStack() as stack:
        rig = stack.enter_context(open_rig(wallet_parameters))
        stop_the_sweep(rig.sandbox)  # or it may start an execution before its state is restored
        upgrade = Upgrade(rig, FIXTURES[request.param])
        upgrade.carry_on()
        yield upgrade


def contains(found, expected):
    """Later releases may add fields. The restoring has moved times and hashes."""
    if isinstance(expected, dict):
        moved = ("started_at", "completed_at", "transaction")
        return all(name in moved or contains(found[name], v) for name, v in expected.items())
    if isinstance(expected, list):
        return len(found) == len(expected) and all(map(contains, found, expected))
    return found == expected


def test_a_stored_task_opens_with_the_status_that_it_had(upgrade):
    for name, stage in upgrade.stages.items():
        assert contains(upgrade.statuses_on_opening[name], stage["status"]), name


def test_a_stored_task_reaches_its_right_end(upgrade):
    for name in upgrade.stages:
        status = upgrade.status(name)
        calls = [call for step in status["steps"] for call in step.get("calls", [step])]
        paid = [call["payment"]["amount"] for call in calls if call["payment"]]
        assert (status["status"], upgrade.callers[name].spent, paid) == ENDS[name], name


def test_no_agent_is_paid_twice(upgrade):
    payees = {payee.lower() for payee in upgrade.rig.market.payees.values()}
    paid = [m.amount for m in movements(upgrade.rig.market.rpc_url) if m.payee in payees]
    assert Counter(paid) == Counter(amount for name in upgrade.stages for amount in ENDS[name][2])


def test_every_webhook_that_was_owed_is_delivered(upgrade):
    for name, stage in upgrade.stages.items():
        if "callback_secret" in stage["request"]:
            delivery = upgrade.rig.market.inbox.wait(stage["task_id"], 90)
            assert json.loads(delivery.body)["status"] == ENDS[name][0]


def test_a_dead_letter_can_still_be_sent(upgrade):
    task_id = upgrade.stages["dead letter"]["task_id"]
    # The sandbox's web answers 502 for that host, so the sender got as far as sending.
    assert upgrade.rig.invoke("WebhookFunction", {"redeliver": task_id}) == {"error": "HTTP 502"}


def test_the_same_payment_still_finds_its_task(upgrade):
    for name, stage in upgrade.stages.items():
        caller = upgrade.callers[name]
        answer = caller.post(stage["request"], stage["payment"])
        assert (answer.json()["task_id"], caller.spent) == (stage["task_id"], ENDS[name][1]), name


def test_a_key_still_finds_its_task(upgrade):
    stage, caller = upgrade.stages["keyed claim"], upgrade.callers["keyed claim"]
    answer = caller.buy(stage["request"], stage["headers"])
    assert (answer.json()["task_id"], caller.spent) == (stage["task_id"], 30000)
