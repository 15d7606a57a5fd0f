"""Running one step: route, pay, call, record. Safe to run twice, even at the same time."""

import time
from contextlib import suppress
from dataclasses import dataclass, field

from pipeline_core.domain.account import Paid, Settlement, Transfer, Unknown, derive_nonce
from pipeline_core.domain.plan import Blob
from pipeline_core.domain.task import Record
from pipeline_core.infra.egress import Egress
from pipeline_core.infra.settings import Settings
from pipeline_core.infra.telemetry import log_as, logger, measure
from pipeline_core.payments.chain import Chain, ChainDown
from pipeline_core.planning import messages
from pipeline_core.planning.registry import Agent, Registry
from pipeline_core.planning.routing import route_step
from pipeline_core.planning.scope import EarlierStep, Scope
from pipeline_core.protocol import limits
from pipeline_core.protocol.errors import StepFailure, one_line
from pipeline_core.protocol.networks import same_address
from pipeline_core.protocol.request import parse_steps
from pipeline_core.protocol.terms import Terms
from pipeline_core.protocol.wire import Authorization
from pipeline_core.sellers.buying import Buyer, Call
from pipeline_core.sellers.downloading import download_inputs
from pipeline_core.store.blobs import Blobs, blob_for
from pipeline_core.store.tasks import Records

_POLL_SECONDS = 0.5
_BLOCK_SECONDS = 4  # two of Base's blocks, for a payment just made to reach our node
_RIVAL_WRITE_SECONDS = 3  # for an attempt to store an answer that came at its deadline
# These come with the agent's answer in hand, so a payment that went with them bought something.
_ANSWERED = ("agent_error", "bad_reply", "outputs_too_large")


@dataclass
class _Attempt:
    record: Record
    index: int
    began: float = field(default_factory=time.time)
    deadline: float = 0
    call: Call | None = None
    settlement: Settlement = field(default_factory=Unknown)
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class StepRunner:
    settings: Settings
    registry: Registry
    records: Records
    blobs: Blobs
    buyer: Buyer
    egress: Egress
    chain: Chain

    def run(self, task_id: str, index: int) -> Record:
        record = self.records.require(task_id)
        log_as(record)
        if record.position != index:  # done already, or not paid for
            return record
        attempt = _Attempt(self.records.update(record, Record.begin), index)
        result: Blob | StepFailure
        try:
            result = self._work(attempt)
        except StepFailure as failure:
            result = failure
        took_ms = round((time.time() - attempt.began) * 1000)
        if isinstance(result, StepFailure):
            self._give_way(attempt)
            result = self._account_for(result, attempt)

        def conclude(draft: Record) -> None:
            draft.note(index, attempt.settlement, attempt.warnings, took_ms)
            if isinstance(result, StepFailure):
                draft.fail(index, result, time.time())
            else:
                draft.complete(index, result, time.time())

        record = self.records.update(attempt.record, conclude)
        entry = record.account.steps[index]
        logger.info("Step ended", step=index, agent=entry.agent, ms=took_ms, failure=entry.failure)
        measure(agent=entry.agent, StepDuration=took_ms, StepFailures=int(bool(entry.failure)))
        return record

    def _work(self, attempt: _Attempt) -> Blob:
        record, index = attempt.record, attempt.index
        entry = record.account.steps[index]
        agent = self._agent(entry.agent)
        message = self._message(attempt, agent)
        attempt.deadline = time.time() + agent.timeout_seconds
        attempt.call = Call(
            agent,
            message,
            budget=min(entry.budget, agent.max_price),
            deadline=attempt.deadline,
            authorize=lambda terms: self._authorize(attempt, terms),
        )
        answer = self.buyer.buy(attempt.call)
        attempt.settlement = answer.settlement
        output = messages.decode(entry.agent, agent, answer.body)
        if len(output) + sum(blob.size for blob in record.live.outputs) > limits.TASK_OUTPUT_BYTES:
            limit = limits.describe(limits.TASK_OUTPUT_BYTES)
            raise StepFailure("outputs_too_large", f"The task's outputs pass the limit of {limit}")
        return self.blobs.put(blob_for(record.task_id, output), output)

    def _message(self, attempt: _Attempt, agent: Agent) -> messages.Message:
        task = attempt.record.live
        scope = Scope(self.blobs.get(task.payload), task.session_id, self.settings.agent_id)
        for entry, blob in zip(attempt.record.account.steps, task.outputs, strict=False):
            earlier = EarlierStep(entry.agent, self._agent(entry.agent), self.blobs.get(blob))
            scope = scope.after(earlier)
        route = route_step(parse_steps(self.blobs.get(task.wiring))[attempt.index], agent, scope)
        attempt.warnings = route.warnings
        download_inputs(route, agent, self.egress)
        return messages.encode(agent, route.known, scope)

    def _agent(self, agent_id: str) -> Agent:
        if agent_id not in self.registry:
            raise StepFailure("agent_withdrawn", f"The operator has withdrawn {agent_id}")
        return self.registry[agent_id]

    def _authorize(self, attempt: _Attempt, terms: Terms) -> Authorization:
        now, index = int(time.time()), attempt.index
        stored = attempt.record.account.steps[index].payment
        if stored and not same_address(stored.payee, terms.offer.pay_to):
            raise StepFailure("terms_refused", "The agent's payee changed while the step ran")
        lasts = stored and stored.valid_before >= attempt.deadline  # then send that one again
        transfer = Transfer(
            payer=self.buyer.wallet.address,
            payee=terms.offer.pay_to,
            amount=terms.price,
            nonce=derive_nonce(attempt.record.task_id, index),
            signed_at=now,
            valid_before=(
                stored.valid_before
                if stored and lasts
                else now + self.settings.authorization_seconds
            ),
        )
        attempt.record = self.records.update(
            attempt.record, lambda draft: draft.authorize(index, transfer, attempt.deadline)
        )
        if attempt.record.position != index:
            raise StepFailure("superseded", "The step was ended elsewhere")
        return Authorization.of(transfer)

    def _give_way(self, attempt: _Attempt) -> None:
        """Another attempt may hold the answer that was paid for. Let it finish before failing."""
        while True:
            record = attempt.record = self.records.require(attempt.record.task_id)
            if record.position != attempt.index:
                return
            rivals = set(record.live.steps[attempt.index].attempt_deadlines) - {attempt.deadline}
            if time.time() >= max(rivals, default=0) + _RIVAL_WRITE_SECONDS:
                return
            time.sleep(_POLL_SECONDS)

    def _account_for(self, failure: StepFailure, attempt: _Attempt) -> StepFailure:
        """Say so if the money went and brought nothing back."""
        payment = attempt.record.account.steps[attempt.index].payment
        if payment is None or failure.code in _ANSWERED:
            return failure
        rivals = attempt.record.live.steps[attempt.index].attempt_deadlines[1:]
        in_doubt = bool(rivals or (attempt.call and attempt.call.in_doubt))
        verdict = self._await_verdict(payment, _BLOCK_SECONDS if in_doubt else 0)
        cause = one_line(str(failure), 200)
        if isinstance(verdict, Paid):
            attempt.settlement = verdict
            return StepFailure(
                "answer_lost", f"{cause}. The agent was paid, but its answer was lost"
            )
        if in_doubt and isinstance(verdict, Unknown):
            return StepFailure(failure.code, f"{cause}. The agent may yet collect its payment")
        return failure

    def _await_verdict(self, payment: Transfer, seconds: float) -> Settlement:
        """Whatever is still unknown after this, the books will ask about again."""
        until = time.time() + seconds
        verdict: Settlement = Unknown()
        while True:
            with suppress(ChainDown):
                verdict = self.chain.verdict(payment)
            if not isinstance(verdict, Unknown) or time.time() >= until:
                return verdict
            time.sleep(_POLL_SECONDS)
