"""Whether the RPC nodes answer the queries that a stack makes."""

import time

from distill_pipeline.operator.deployment import Deployment
from distill_pipeline.probing import Finding
from pipeline_core.payments.chain import LOG_WINDOW, ChainDown


def check_nodes(deployment: Deployment) -> list[Finding]:
    return [_node(deployment)]


def _node(deployment: Deployment) -> Finding:
    chain, network = deployment.chain, deployment.settings.network
    mend = f"Set RpcUrl to a {network.name} node that allows eth_getLogs over {LOG_WINDOW} blocks."
    try:
        if (chain_id := int(chain.call("eth_chainId"), 16)) != network.chain_id:
            return Finding("RPC node", f"is on chain {chain_id}, not {network.chain_id}", mend)
        head = chain.block("latest")
        window = {
            "fromBlock": hex(max(0, head.number - LOG_WINDOW + 1)),
            "toBlock": hex(head.number),
        }
        chain.call("eth_getLogs", {"address": network.usdc, "topics": ["0x" + "00" * 32], **window})
    except ChainDown as down:
        return Finding("RPC node", str(down), mend)
    if (behind := int(time.time()) - head.timestamp) > 60:
        return Finding("RPC node", f"is {behind} s behind", mend)
    return Finding("RPC node", f"is on chain {chain_id}, at block {head.number}")
