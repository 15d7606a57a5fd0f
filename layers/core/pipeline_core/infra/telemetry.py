"""Logs and metrics. Neither ever carries a payload, a key or a signature."""

from aws_lambda_powertools import Logger
from aws_lambda_powertools.metrics import EphemeralMetrics, MetricUnit

logger = Logger()


def log_only(**keys: str | None) -> None:
    """Put these keys on this thread's later lines, in place of an earlier task's."""
    logger.thread_safe_clear_keys()
    logger.thread_safe_append_keys(**keys)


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
