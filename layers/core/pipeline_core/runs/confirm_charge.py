"""Letting the chain decide a caller's payment whose settlement gave no clear answer."""

from pipeline_core.infra.clock import Clock
from pipeline_core.infra.part import part
from pipeline_core.infra.telemetry import logger
from pipeline_core.money.chain.chain import Chain, ChainDown
from pipeline_core.runs.calls.script_runner import ScriptRunners
from pipeline_core.runs.model.account import Account
from pipeline_core.runs.store.tasks import Tasks, log_as
from pipeline_core.runs.strands import Executions, State, hand_over, wait_state

_LONGEST_WAIT = 60


@part
class ConfirmCharge:
    tasks: Tasks
    chain: Chain
    runners: ScriptRunners
    executions: Executions
    clock: Clock

    def __call__(self, task_id: str) -> State:
        task = log_as(self.tasks.require(task_id))
        if task.account.charge.status == "pending" and not task.account.outcome:
            try:
                verdict = self.chain.charge_verdict(task.account.charge)
            except ChainDown as down:
                logger.warning("The RPC node is down", cause=str(down))
            else:
                logger.info("Read the payment from the chain", verdict=repr(verdict))
                runner, now = self.runners.open(task), self.clock.now()
                task = self.tasks.update(task, lambda t: t.settle_charge(verdict, now, runner))
        if task.account.charge.status == "pending" and not task.account.outcome:
            return wait_state(task, _pause(task.account, self.clock.now()))
        return hand_over(task, self.executions)


def _pause(account: Account, now: float) -> float:
    """A payment that is going to land does so in seconds. After that, look less and less often,
    but once more as soon as the authorization has expired."""
    pause = min((now - account.created_at) / 4, _LONGEST_WAIT)
    if now < account.charge.valid_before:
        return min(pause, account.charge.valid_before + 2 - now)
    return pause
