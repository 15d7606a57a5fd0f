"""The x402 SDK's own facilitator, settling on the sandbox's chain and refusing as Coinbase's."""

import time
from collections.abc import Callable
from typing import Any

from eth_abi.abi import decode
from eth_utils.abi import get_abi_output_types
from eth_utils.address import to_canonical_address
from eth_utils.hexadecimal import decode_hex, encode_hex
from flask import Flask, request
from pydantic import BaseModel, Field
from pydantic_core import from_json
from x402 import x402FacilitatorSync
from x402.mechanisms.evm.constants import MULTICALL3_ADDRESS
from x402.mechanisms.evm.exact.facilitator import ExactEvmScheme
from x402.mechanisms.evm.exact.v1.facilitator import ExactEvmSchemeV1
from x402.mechanisms.evm.multicall import encode_contract_call
from x402.mechanisms.evm.types import TransactionReceipt
from x402.schemas import SchemeNotFoundError, VerifyRequest
from x402.schemas.v1 import PaymentPayloadV1, PaymentRequirementsV1

from . import usdc
from .chain import CHAIN_ID, NETWORK, RELAYER, Chain, Reverted
from .node import Json, logs_of
from .server import json_app

_V1_NETWORK = "base"
_LONGEST_DESCRIPTION = 500
_COINBASE_REASONS = {
    "invalid_exact_evm_insufficient_balance": "invalid_exact_evm_insufficient_funds"
}


class _RequestV1(BaseModel):
    payment_payload: PaymentPayloadV1 = Field(alias="paymentPayload")
    payment_requirements: PaymentRequirementsV1 = Field(alias="paymentRequirements")


def facilitator_app(chain: Chain, settlement_seconds: float = 0, smallest: int = 0) -> Flask:
    app = json_app(__name__)
    facilitator = x402FacilitatorSync()
    facilitator.register([NETWORK], ExactEvmScheme(_Relayer(chain)))
    facilitator.register_v1([_V1_NETWORK], ExactEvmSchemeV1(_Relayer(chain)))

    @app.get("/supported")
    def supported() -> Json:
        return _wire(facilitator.get_supported())

    @app.post("/verify")
    def verify() -> tuple[Json, int]:
        return _answer(facilitator.verify, _invalid, smallest)

    @app.post("/settle")
    def settle() -> tuple[Json, int]:
        time.sleep(settlement_seconds)
        return _answer(facilitator.settle, _unsettled, smallest)

    return app


def _answer(
    act: Callable[[Any, Any], BaseModel], refusal: Callable[[str, str, str], Json], smallest: int
) -> tuple[Json, int]:
    try:
        body = _read(request.get_data())
        payment, terms = body.payment_payload, body.payment_requirements
        payer = payment.payload["authorization"]["from"]
        if payer.lower() == terms.pay_to.lower():
            answer = refusal("self_send_not_allowed", "the payer is the payee", terms.network)
        elif int(payment.payload["authorization"]["value"]) < smallest:
            answer = refusal("invalid_payload", "", terms.network)
        else:
            answer = _wire(act(payment, terms))
    # The scheme reads the authorization without checking its shape first.
    except (SchemeNotFoundError, AttributeError, LookupError, TypeError, ValueError) as mistake:
        return {"errorType": "invalid_request", "errorMessage": str(mistake)}, 400
    if not (reason := answer.get("invalidReason") or answer.get("errorReason")):
        return answer, 200
    reason = _COINBASE_REASONS.get(reason) or str(reason)
    message = answer.get("invalidMessage") or answer.get("errorMessage") or reason.replace("_", " ")
    status = 500 if reason == "settlement_pending" else 400
    return {"payer": payer} | answer | refusal(reason, message, terms.network), status


def _read(data: bytes) -> VerifyRequest | _RequestV1:
    body: VerifyRequest | _RequestV1
    if from_json(data)["x402Version"] == 1:
        body = _RequestV1.model_validate_json(data)
        description = body.payment_requirements.description
    else:
        body = VerifyRequest.model_validate_json(data)
        resource = body.payment_payload.resource
        description = resource.description if resource else None
    if len(description or "") > _LONGEST_DESCRIPTION:
        raise ValueError(f"the description is over {_LONGEST_DESCRIPTION} characters")
    return body


def _invalid(reason: str, message: str, network: str) -> Json:
    return {"isValid": False, "invalidReason": reason, "invalidMessage": message}


def _unsettled(reason: str, message: str, network: str) -> Json:
    return {"success": False, "errorReason": reason, "errorMessage": message, "network": network}


def _wire(model: BaseModel) -> Json:
    return model.model_dump(by_alias=True, exclude_none=True)


class _Relayer:
    """The SDK's `FacilitatorEvmSigner`, calling the chain directly: no HTTP and no polling."""

    def __init__(self, chain: Chain) -> None:
        self._chain = chain

    def get_addresses(self) -> list[str]:
        return [RELAYER.address]

    def get_chain_id(self) -> int:
        return CHAIN_ID

    def get_code(self, address: str) -> bytes:
        return self._chain.state().get_code(to_canonical_address(address))

    def get_balance(self, address: str, token_address: str) -> int:
        return usdc.balance_of(self._chain, address)

    def read_contract(self, address: str, abi: list[Any], function_name: str, *args: Any) -> Any:
        # The SDK finds out why a v1 payment would fail through Multicall3, which this chain lacks.
        if (address, function_name) == (MULTICALL3_ADDRESS, "tryAggregate"):
            return [self._try(*call) for call in args[1]]
        output = self._chain.call(address, encode_contract_call(abi, function_name, *args))
        function = next(entry for entry in abi if entry.get("name") == function_name)
        values = decode(get_abi_output_types(function), output)
        return values[0] if len(values) == 1 else values

    def _try(self, address: str, data: bytes) -> tuple[bool, bytes]:
        try:
            return True, self._chain.call(address, data)
        except Reverted as refusal:
            return False, refusal.data

    def write_contract(
        self,
        address: str,
        abi: list[Any],
        function_name: str,
        *args: Any,
        data_suffix: str | None = None,
    ) -> str:
        data = encode_contract_call(abi, function_name, *args) + decode_hex(data_suffix or "")
        return self.send_transaction(address, data)

    def send_transaction(self, to: str, data: bytes) -> str:
        return encode_hex(self._chain.relay(to, data).transaction.hash)

    def wait_for_transaction_receipt(self, tx_hash: str) -> TransactionReceipt:
        mined = self._chain.mined(decode_hex(tx_hash))
        assert mined, "a transaction is mined before its hash is known"
        return TransactionReceipt(
            status=1, block_number=mined.header.block_number, tx_hash=tx_hash, logs=logs_of(mined)
        )

    def verify_typed_data(self, *args: Any, **kwargs: Any) -> bool:
        raise NotImplementedError("the exact scheme checks signatures itself")
