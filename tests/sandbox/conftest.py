import pytest

from distill_pipeline.sandbox.market import open_market
from tests.sandbox.buyer import Buyer


@pytest.fixture(scope="session")
def market():
    with open_market() as opened:
        yield opened


@pytest.fixture
def buyer(market):
    return Buyer(market)
