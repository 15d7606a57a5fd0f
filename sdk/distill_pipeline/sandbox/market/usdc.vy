#pragma version ~=0.4.3
#pragma evm-version shanghai

# The part of USDC that x402 uses. Events and revert messages are Circle's, because
# facilitators name a refusal from the message. After a change, run:
#     vyper -f bytecode_runtime usdc.vy > usdc.hex

event Transfer:
    sender: indexed(address)
    receiver: indexed(address)
    value: uint256

event AuthorizationUsed:
    authorizer: indexed(address)
    nonce: indexed(bytes32)

event AuthorizationCanceled:
    authorizer: indexed(address)
    nonce: indexed(bytes32)

name: public(constant(String[8])) = "USD Coin"
symbol: public(constant(String[4])) = "USDC"
version: public(constant(String[1])) = "2"
decimals: public(constant(uint8)) = 6

DOMAIN_TYPE: constant(bytes32) = keccak256(
    "EIP712Domain(string name,string version,uint256 chainId,address verifyingContract)"
)
TRANSFER_TYPE: constant(bytes32) = keccak256(
    "TransferWithAuthorization(address from,address to,uint256 value,uint256 validAfter,uint256 validBefore,bytes32 nonce)"
)
CANCEL_TYPE: constant(bytes32) = keccak256("CancelAuthorization(address authorizer,bytes32 nonce)")
IS_VALID_SIGNATURE: constant(bytes4) = 0x1626ba7e
MAX_SIGNATURE: constant(uint256) = 2048
HALF_CURVE_ORDER: constant(bytes32) = 0x7fffffffffffffffffffffffffffffff5d576e7357a4501ddfe92f46681b20a0

balanceOf: public(HashMap[address, uint256])
authorizationState: public(HashMap[address, HashMap[bytes32, bool]])


# The sandbox's faucet, open to anyone.
@external
def mint(receiver: address, amount: uint256):
    self.balanceOf[receiver] += amount
    log Transfer(sender=empty(address), receiver=receiver, value=amount)


@external
def transfer(receiver: address, amount: uint256) -> bool:
    self._move(msg.sender, receiver, amount)
    return True


@external
def transferWithAuthorization(
    payer: address, payee: address, amount: uint256, after: uint256, before: uint256,
    nonce: bytes32, signature: Bytes[MAX_SIGNATURE],
):
    self._redeem(payer, payee, amount, after, before, nonce, signature)


# Vyper has no overloading, so the form that takes v, r and s is dispatched here.
@external
def __default__():
    assert slice(msg.data, 0, 4) == method_id(
        "transferWithAuthorization(address,address,uint256,uint256,uint256,bytes32,uint8,bytes32,bytes32)"
    )
    payer: address = empty(address)
    payee: address = empty(address)
    amount: uint256 = 0
    after: uint256 = 0
    before: uint256 = 0
    nonce: bytes32 = empty(bytes32)
    v: uint8 = 0
    r: bytes32 = empty(bytes32)
    s: bytes32 = empty(bytes32)
    payer, payee, amount, after, before, nonce, v, r, s = abi_decode(
        slice(msg.data, 4, 288),
        (address, address, uint256, uint256, uint256, bytes32, uint8, bytes32, bytes32),
    )
    self._redeem(payer, payee, amount, after, before, nonce, concat(r, s, convert(v, bytes1)))


@external
def cancelAuthorization(authorizer: address, nonce: bytes32, v: uint8, r: bytes32, s: bytes32):
    message: bytes32 = keccak256(abi_encode(CANCEL_TYPE, authorizer, nonce))
    self._spend_nonce(authorizer, nonce, message, concat(r, s, convert(v, bytes1)))
    log AuthorizationCanceled(authorizer=authorizer, nonce=nonce)


@internal
def _redeem(
    payer: address, payee: address, amount: uint256, after: uint256, before: uint256,
    nonce: bytes32, signature: Bytes[MAX_SIGNATURE],
):
    assert block.timestamp > after, "FiatTokenV2: authorization is not yet valid"
    assert block.timestamp < before, "FiatTokenV2: authorization is expired"
    message: bytes32 = keccak256(abi_encode(TRANSFER_TYPE, payer, payee, amount, after, before, nonce))
    self._spend_nonce(payer, nonce, message, signature)
    log AuthorizationUsed(authorizer=payer, nonce=nonce)
    self._move(payer, payee, amount)


@internal
def _spend_nonce(authorizer: address, nonce: bytes32, message: bytes32, signature: Bytes[MAX_SIGNATURE]):
    assert not self.authorizationState[authorizer][nonce], "FiatTokenV2: authorization is used or canceled"
    domain: bytes32 = keccak256(abi_encode(DOMAIN_TYPE, keccak256(name), keccak256(version), chain.id, self))
    digest: bytes32 = keccak256(concat(b"\x19\x01", domain, message))
    assert self._is_signed(authorizer, digest, signature), "FiatTokenV2: invalid signature"
    self.authorizationState[authorizer][nonce] = True


# An address with code is asked by ERC-1271, and any other must have signed with its key.
@internal
@view
def _is_signed(signer: address, digest: bytes32, signature: Bytes[MAX_SIGNATURE]) -> bool:
    if signer.is_contract:
        answered: bool = False
        answer: Bytes[32] = b""
        answered, answer = raw_call(
            signer, abi_encode(digest, signature, method_id=IS_VALID_SIGNATURE),
            max_outsize=32, is_static_call=True, revert_on_failure=False,
        )
        return answered and len(answer) == 32 and extract32(answer, 0) == convert(IS_VALID_SIGNATURE, bytes32)
    assert len(signature) == 65, "ECRecover: invalid signature length"
    s: bytes32 = extract32(signature, 32)
    assert convert(s, uint256) <= convert(HALF_CURVE_ORDER, uint256), "ECRecover: invalid signature 's' value"
    v: uint8 = convert(slice(signature, 64, 1), uint8)
    return signer != empty(address) and ecrecover(digest, v, extract32(signature, 0), s) == signer


@internal
def _move(sender: address, receiver: address, amount: uint256):
    assert receiver != empty(address), "ERC20: transfer to the zero address"
    assert amount <= self.balanceOf[sender], "ERC20: transfer amount exceeds balance"
    self.balanceOf[sender] -= amount
    self.balanceOf[receiver] += amount
    log Transfer(sender=sender, receiver=receiver, value=amount)
