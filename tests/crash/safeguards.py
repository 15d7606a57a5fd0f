"""Ways to break the product from inside a worker, to show that the audit notices."""

import secrets


def take_out(name):
    if name == "claim":
        from pipeline_core.store.claims import Claims

        Claims.claim = lambda self, ticket, record, standing: self.records.create(record, [])
    elif name == "derived nonce":
        from pipeline_core.services import close_account as books
        from pipeline_core.services import run_call as stepping

        books.derive_nonce = stepping.derive_nonce = lambda *_: "0x" + secrets.token_hex(32)
    elif name == "sweep":
        from pipeline_core.services.sweep import Sweep

        Sweep.run = lambda self, now: None
