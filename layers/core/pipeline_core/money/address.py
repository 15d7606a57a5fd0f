"""The wallet's address, for functions that may know it but not sign with it."""

from functools import cache

from pipeline_core.infra import aws
from pipeline_core.infra.settings import Settings
from pipeline_core.protocol.addresses import address_of, checksummed


@cache
def wallet_address(settings: Settings) -> str:
    if settings.wallet_address:
        return checksummed(settings.wallet_address)
    return address_of(aws.kms().get_public_key(KeyId=settings.wallet_key_id)["PublicKey"])
