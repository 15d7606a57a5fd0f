"""Logs and metrics. Neither ever carries a payload, a key or a signature."""

from aws_lambda_powertools import Logger
from aws_lambda_powertools.metrics import EphemeralMetrics, MetricUnit

from pipeline_core.domain.task import Task

logger = Logger()


def log_only(**keys: str | None) -> None:
    """Put these keys on this thread's later lines, in place of an earlier task's."""
    logger.thread_safe_clear_keys()
    logger.thread_safe_append_keys(**keys)


def log_as(task: Task) -> Task:
    log_only(task_id=task.id, session_id=task.kept.session_id if task.kept else None)
    return task


def measure(*, agent: str | None = None, **values: float) -> None:
    """Publish metrics under the stack's name and, if one is given, an agent's id."""
    metrics = EphemeralMetrics(namespace="Pipeline")
    if agent:
        metrics.add_dimension("agent", agent)
    for name, value in values.items():
        metrics.add_metric(name, _unit(name), value)
    metrics.flush_metrics()


def _unit(name: str) -> MetricUnit:
    if name.endswith("Duration"):
        return MetricUnit.Milliseconds
    return MetricUnit.Seconds if name.endswith("Age") else MetricUnit.Count
