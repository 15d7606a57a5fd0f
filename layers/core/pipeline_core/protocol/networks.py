"""The chains that Pipeline can run on, and the USDC contract of each."""

from typing import NamedTuple

ADDRESS_PATTERN = r"^0x[0-9a-fA-F]{40}$"
HASH_PATTERN = r"^0x[0-9a-fA-F]{64}$"


class Network(NamedTuple):
    name: str
    chain_id: int
    identity_registry: str  # ERC-8004
    usdc: str
    usdc_name: str  # with the version, the token's EIP-712 domain
    usdc_version: str = "2"

    @property
    def id(self) -> str:
        return f"eip155:{self.chain_id}"

    @property
    def v1_name(self) -> str:
        return self.name.lower().replace(" ", "-")


BASE = Network(
    "Base",
    8453,
    identity_registry="0x8004A169FB4a3325136EB29fA0ceB6D2e539a432",
    usdc="0x833589fCD6eDb6E08f4c7C32D4f71b54bdA02913",
    usdc_name="USD Coin",
)
BASE_SEPOLIA = Network(
    "Base Sepolia",
    84532,
    identity_registry="0x8004A818BFB912233c491871b3d84c89A494BD9e",
    usdc="0x036CbD53842c5426634e7929541eC2318f3dCF7e",
    usdc_name="USDC",
)
NETWORKS = {network.id: network for network in (BASE, BASE_SEPOLIA)}


def same_address(one: str, other: str) -> bool:
    return one.lower() == other.lower()


def usdc(base_units: int) -> str:
    """30000 as "0.03"."""
    whole, fraction = divmod(abs(base_units), 1_000_000)
    decimals = f"{fraction:06}".rstrip("0").ljust(2, "0")
    return f"{'-' if base_units < 0 else ''}{whole}.{decimals}"
