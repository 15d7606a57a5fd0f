"""The sandbox's tests spend much of their time waiting, and the simulated ones fill it."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pytest

from tests.crash.simulated.trials import step_aside

_HERE = Path(__file__).parent


@pytest.fixture(scope="package", autouse=True)
def trials(request):
    """Starts the `trial` parameter of each chosen test."""
    items = [item for item in request.session.items if item.path.is_relative_to(_HERE)]
    chosen = (item.callspec.params for item in items if "runs" in item.fixturenames)
    pool = ProcessPoolExecutor(2, multiprocessing.get_context("spawn"), step_aside)
    yield {params["trial"]: pool.submit(params["trial"]) for params in chosen}
    pool.shutdown(cancel_futures=True)


@pytest.fixture
def runs(trial, trials):
    return trials[trial].result()
