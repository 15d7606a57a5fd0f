"""Every test here ends with the books balanced."""

from collections import Counter

import pytest

from pipeline_core.money.journal import FUNDS
from pipeline_core.money.ledger import EVER


@pytest.fixture(autouse=True)
def balanced(world):
    yield
    for _ in range(3):
        world.sweep(after=700)
    assert not world.parts.ledger.open_holds()
    accounts = Counter()
    for entry in world.parts.ledger.entries(0, EVER):
        accounts.update(entry.postings)
    assert accounts[FUNDS] == world.profit
    assert not any(amount for name, amount in accounts.items() if name.startswith("held:"))
