"""Whether each RPC node answers the queries that a stack makes."""

from distill_pipeline.operator.deployment import Deployment
from distill_pipeline.probing import Finding
from pipeline_core.money.chain.chain import BEHIND_SECONDS, ChainDown
from pipeline_core.money.chain.node import Declined, Node
from pipeline_core.money.chain.search import WINDOW
from pipeline_core.money.chain.timeline import Timeline
from pipeline_core.money.chain.usdc import Token
from pipeline_core.money.transfer import Transfer
from pipeline_core.protocol.networks import Network

_HOUR = 3600
_CHECK_SECONDS = 30
_NOTHING = "0x" + "00" * 32
_NOBODY = _NOTHING[:42]
_UNUSED = Transfer(
    network="", payer=_NOBODY, payee=_NOBODY, amount=0, nonce=_NOTHING, signed_at=0, valid_before=0
)


def check_nodes(deployment: Deployment) -> list[Finding]:
    """A node is named by its place in RpcUrl, since any part of a URL may be a key."""
    chain = deployment.chain
    return [
        _check(
            f"RPC node {place}" if len(chain.endpoints) > 1 else "RPC node",
            Node(endpoint, chain.clock.now() + _CHECK_SECONDS),
            chain.network,
        )
        for place, endpoint in enumerate(chain.endpoints, 1)
    ]


def _check(name: str, node: Node, network: Network) -> Finding:
    mend = f"Set RpcUrl to working {network.name} nodes that keep at least an hour of logs."
    token = Token(node, network)
    try:
        if (chain_id := node.chain_id()) != network.chain_id:
            return Finding(name, f"is on chain {chain_id}, not {network.chain_id}", mend)
        head = node.head()
        if (behind := int(node.endpoint.clock.now()) - head.timestamp) > BEHIND_SECONDS:
            return Finding(name, f"is {behind} s behind", mend)
        token.balance(_NOBODY)
        token.is_spent(_UNUSED, head.number)
        node.receipt(_NOTHING)
        token.spendings(_UNUSED, range(head.number, -1, -1)[:WINDOW])
        old = Timeline(node, head).before(head.timestamp - _HOUR)
        if old.number and old.timestamp > head.timestamp - _HOUR:
            return Finding(name, "has pruned the blocks of an hour ago", mend)
        token.spendings(_UNUSED, range(old.number, head.number + 1)[:WINDOW])
        notes = [f"is on chain {chain_id}, at block {head.number}"]
        if node.span < WINDOW:
            notes.append(f"shows logs {node.span} blocks at a time")
        try:
            token.is_spent(_UNUSED, old.number)
        except Declined:
            notes.append("keeps no old state, so a late payment takes longer to find")
    except ChainDown as down:
        return Finding(name, str(down), mend)
    return Finding(name, "; ".join(notes))
