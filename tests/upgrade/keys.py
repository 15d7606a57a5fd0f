"""The fixtures' wallets. Their keys are public, so that a later run can remake their chain."""

from eth_account import Account
from eth_utils import keccak


def key_of(name):
    return keccak(text=f"upgrade fixture: {name}")


def wallet_parameters(emulator):
    key = key_of("wallet")
    secret = emulator.client("secretsmanager").create_secret(Name="wallet", SecretString=key.hex())
    return {"WalletSecretArn": secret["ARN"], "WalletAddress": Account.from_key(key).address}
