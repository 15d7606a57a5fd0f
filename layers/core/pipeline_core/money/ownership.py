"""Whether an authorization is its payer's own. This module loads eth-account."""

import re

from eth_abi.abi import encode
from eth_account.account import Account
from x402.mechanisms.evm.erc6492 import parse_erc6492_signature

from pipeline_core.money.chain.chain import Chain
from pipeline_core.money.chain.node import Declined, Node
from pipeline_core.protocol.networks import same_address
from pipeline_core.protocol.signing import digest_of, transfer_message
from pipeline_core.protocol.wire import SignedAuthorization

_IS_VALID_SIGNATURE = "0x1626ba7e"  # ERC-1271's selector, and also its word for yes
_WALLET_REFUSED = re.compile(r"revert|invalid opcode|out of gas", re.IGNORECASE)


def signed_by_payer(chain: Chain, signed: SignedAuthorization) -> bool:
    """By the payer's key, or as their deployed smart wallet confirms. May raise ChainDown."""
    payer, signature = signed.authorization.payer, bytes.fromhex(signed.signature[2:])
    message = transfer_message(chain.network, signed.authorization)
    try:
        signer = Account.recover_message(message, signature=signature)
    except Exception:  # noqa: BLE001 - eth-keys has no common base for its kinds of bad signature
        signer = ""
    if same_address(signer, payer):
        return True
    try:  # it may be wrapped with the means to deploy the wallet
        signature = parse_erc6492_signature(signature).inner_signature
    except ValueError:
        return False
    digest = digest_of(message)
    data = _IS_VALID_SIGNATURE + encode(["bytes32", "bytes"], [digest, signature]).hex()

    def confirms(node: Node) -> bool:
        try:
            return node.call(payer, data)[:66] == _IS_VALID_SIGNATURE.ljust(66, "0")
        except Declined as declined:
            if _WALLET_REFUSED.search(str(declined)):
                return False
            raise

    return chain.ask(confirms)
