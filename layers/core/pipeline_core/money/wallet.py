"""Pipeline's wallet: a KMS key that never leaves AWS, or an existing key in Secrets Manager."""

from eth_account.messages import SignableMessage
from eth_keys.constants import SECPK1_N
from eth_keys.datatypes import Signature
from eth_keys.utils.der import two_int_sequence_decoder

from pipeline_core.infra import aws
from pipeline_core.infra.settings import Settings
from pipeline_core.money.address import wallet_address
from pipeline_core.protocol.networks import same_address
from pipeline_core.protocol.signing import KeySigner, Signer, digest_of


class WrongWallet(ValueError):
    """The key is not that of the address which the stack gives out."""


class KmsSigner:
    def __init__(self, key_id: str, address: str) -> None:
        self._key_id = key_id
        self.address = address

    def sign(self, message: SignableMessage) -> bytes:
        digest = digest_of(message)
        der = aws.kms().sign(
            KeyId=self._key_id,
            Message=digest,
            MessageType="DIGEST",
            SigningAlgorithm="ECDSA_SHA_256",
        )["Signature"]
        r, s = two_int_sequence_decoder(der)
        s = min(s, SECPK1_N - s)  # KMS returns either twin, and USDC accepts only the low one
        for parity in (0, 1):  # KMS doesn't say which
            signer = Signature(vrs=(parity, r, s)).recover_public_key_from_msg_hash(digest)
            if same_address(signer.to_address(), self.address):
                return r.to_bytes(32) + s.to_bytes(32) + bytes([27 + parity])
        raise WrongWallet(f"the KMS key is not that of {self.address}")


def open_wallet(settings: Settings) -> Signer:
    address = wallet_address(settings)
    if not settings.wallet_secret_arn:
        return KmsSigner(settings.wallet_key_id, address)
    signer = KeySigner(aws.secret(settings.wallet_secret_arn).strip())
    if not same_address(signer.address, address):
        raise WrongWallet(f"WalletAddress is {address}, but the secret's key is {signer.address}")
    return signer
