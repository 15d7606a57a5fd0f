"""USDC's calls and events, as one node shows them."""

from dataclasses import dataclass, replace
from itertools import pairwise

from pipeline_core.money.chain.node import ChainDown, Log, Node
from pipeline_core.money.transfer import Paid, Refused, Settlement, Transfer, Unknown
from pipeline_core.protocol.addresses import keccak
from pipeline_core.protocol.networks import Network, same_address


def _hash(signature: str) -> str:
    return "0x" + keccak(signature.encode()).hex()


USED = _hash("AuthorizationUsed(address,bytes32)")
CANCELED = _hash("AuthorizationCanceled(address,bytes32)")
TRANSFER = _hash("Transfer(address,address,uint256)")
_MOST_TOPICS = 100


@dataclass(frozen=True)
class Moved:
    transaction: str
    payer: str
    payee: str
    amount: int
    index: int = 0  # of its log, within its block
    nonce: str = ""  # of the authorization that made it, once that has been looked up


@dataclass(frozen=True)
class Token:
    node: Node
    network: Network

    def balance(self, address: str) -> int:
        return self._read("balanceOf(address)", [address], None)

    def is_spent(self, transfer: Transfer, block: int) -> bool:
        """Whether its nonce was used or canceled by the end of that block."""
        state = self._read(
            "authorizationState(address,bytes32)", [transfer.payer, transfer.nonce], block
        )
        if state > 1:
            raise ChainDown("authorizationState gave neither true nor false")
        return bool(state)

    def spendings(self, transfer: Transfer, blocks: range) -> tuple[list[Log], range]:
        topics = [[USED, CANCELED], [_word(transfer.payer)], [_word(transfer.nonce)]]
        return self.node.logs(self.network.usdc, topics, blocks)

    def transfers(self, payees: list[str], blocks: range) -> tuple[list[Moved], range]:
        """To anyone, if there are no `payees`."""
        topics = [[TRANSFER], [], [_word(payee) for payee in payees]]
        logs, rest = self.node.logs(self.network.usdc, topics, blocks)
        return [_moved(log) for log in logs], rest

    def with_nonces(self, transfers: list[Moved], blocks: range) -> list[Moved]:
        payers = sorted({_word(moved.payer) for moved in transfers})
        nonces: dict[tuple[str, int], str] = {}
        topics = [[USED], payers if len(payers) <= _MOST_TOPICS else []]
        while transfers and blocks:
            logs, blocks = self.node.logs(self.network.usdc, topics, blocks)
            nonces |= {(log.transaction, log.index + 1): log.topics[-1] for log in logs}
        return [replace(m, nonce=nonces.get((m.transaction, m.index), "")) for m in transfers]

    def verdict_in(self, transaction: str, transfer: Transfer) -> Settlement:
        """One transaction can carry many payments; USDC logs each right after its authorization."""
        receipt = self.node.receipt(transaction)
        if receipt is None:
            return Unknown("the node lacks the transaction")
        logs = [log for log in receipt.logs if same_address(log.address, self.network.usdc)]
        for use, following in pairwise(logs):
            if use.topics == [USED, _word(transfer.payer), _word(transfer.nonce)]:
                moved = _moved(following)
                if not same_address(moved.payer, transfer.payer):
                    raise ChainDown("a receipt lacks the transfer that it authorizes")
                if same_address(moved.payee, transfer.payee):
                    return Paid(transaction, moved.amount)
                return Refused("nonce spent on another transfer")
        return Unknown("the transaction lacks the payment")

    def _read(self, function: str, arguments: list[str], block: int | None) -> int:
        data = _hash(function)[:10] + "".join(_word(argument)[2:] for argument in arguments)
        result = self.node.call(self.network.usdc, data, block)
        if result == "0x":
            raise ChainDown(f"the node has no USDC contract; is it on {self.network.name}?")
        return _number(result)


def _moved(log: Log) -> Moved:
    if len(log.topics) != 3 or log.topics[0] != TRANSFER:
        raise ChainDown("the node gave a malformed transfer")
    payer, payee = ("0x" + topic[-40:] for topic in log.topics[1:])
    return Moved(log.transaction, payer, payee, _number(log.data), log.index)


def _number(word: str) -> int:
    if len(word) != 66:
        raise ChainDown("the node gave a malformed number")
    return int(word, 16)


def _word(value: str) -> str:
    return "0x" + value[2:].lower().rjust(64, "0")
