"""The token in `usdc.vy`, which stands at the address of Base's USDC."""

from importlib.resources import files

from eth_abi.abi import encode
from eth_utils.abi import function_signature_to_4byte_selector as selector

from .chain import Chain

USDC = "0x833589fCD6eDb6E08f4c7C32D4f71b54bdA02913"
EIP712_DOMAIN = {"name": "USD Coin", "version": "2"}


def runtime_code() -> bytes:
    return bytes.fromhex(files(__package__).joinpath("usdc.hex").read_text().removeprefix("0x"))


def mint(chain: Chain, address: str, base_units: int) -> None:
    chain.relay(USDC, minting(address, base_units))


def minting(address: str, base_units: int) -> bytes:
    """The call's data. Anyone may make it."""
    return selector("mint(address,uint256)") + encode(["address", "uint256"], [address, base_units])


def balance_of(chain: Chain, address: str) -> int:
    arguments = encode(["address"], [address])
    return int.from_bytes(chain.call(USDC, selector("balanceOf(address)") + arguments))
