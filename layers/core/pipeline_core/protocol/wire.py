"""x402's headers, and the `exact` scheme's part of them."""

import base64
from collections.abc import Mapping
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field, PlainSerializer
from pydantic.alias_generators import to_camel
from pydantic_core import to_json
from x402.schemas.payments import PaymentPayload, PaymentRequirements, ResourceInfo

from pipeline_core.protocol.forms import Whole
from pipeline_core.protocol.networks import ADDRESS_PATTERN, HASH_PATTERN, Network

_Model = TypeVar("_Model", bound=BaseModel)


Uint = Annotated[Whole, Field(ge=0, lt=2**256), PlainSerializer(str)]


class Authorization(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, validate_by_name=True, frozen=True)

    payer: str = Field(alias="from", pattern=ADDRESS_PATTERN)
    payee: str = Field(alias="to", pattern=ADDRESS_PATTERN)
    value: Uint
    valid_after: Uint
    valid_before: Uint
    nonce: str = Field(pattern=HASH_PATTERN)


class SignedAuthorization(BaseModel):
    model_config = ConfigDict(frozen=True, hide_input_in_errors=True)

    authorization: Authorization
    signature: str = Field(pattern=r"^0x([0-9a-fA-F]{2})+$", repr=False)

    def payload(
        self,
        accepted: PaymentRequirements,
        resource: ResourceInfo | None = None,
        extensions: dict[str, Any] | None = None,
    ) -> PaymentPayload:
        signed = self.model_dump(by_alias=True)
        return PaymentPayload(
            payload=signed, accepted=accepted, resource=resource, extensions=extensions
        )


def requirements(network: Network, pay_to: str, amount: int, seconds: int) -> PaymentRequirements:
    return PaymentRequirements(
        scheme="exact",
        network=network.id,
        asset=network.usdc,
        amount=str(amount),
        pay_to=pay_to,
        max_timeout_seconds=seconds,
        extra={"name": network.usdc_name, "version": network.usdc_version},
    )


def encode_header(value: BaseModel | Mapping[str, Any]) -> str:
    return base64.b64encode(to_json(value, by_alias=True, exclude_none=True)).decode()


def decode_header(value: str, shape: type[_Model]) -> _Model:
    """Raises ValueError. The SDK's own decoders recurse as deep as a stranger's JSON goes."""
    return shape.model_validate_json(base64.urlsafe_b64decode(value.strip() + "=="))
