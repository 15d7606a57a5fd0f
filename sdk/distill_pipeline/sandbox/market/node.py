"""The chain's JSON-RPC interface, with the limits of a free public node."""

from collections.abc import Callable
from typing import Any

from eth.abc import BlockHeaderAPI
from eth_utils.address import to_canonical_address
from eth_utils.exceptions import ValidationError
from eth_utils.hexadecimal import decode_hex, encode_hex
from flask import Flask, request
from rlp.exceptions import RLPException  # type: ignore[import-untyped]

from .chain import CHAIN_ID, RELAYER, Chain, Mined, Reverted
from .server import json_app

MAX_LOG_BLOCKS = 200  # as on Base's free nodes
STATE_BLOCKS = 128  # as on a node that is no archive

Json = dict[str, Any]


class RpcError(Exception):
    def __init__(self, code: int, message: str) -> None:
        super().__init__(message)
        self.code = code


def node_app(chain: Chain) -> Flask:
    app, node = json_app(__name__), Node(chain)

    @app.post("/")
    def rpc() -> Json | list[Json]:
        body = request.get_json(force=True, silent=True)
        return [node.answer(call) for call in body] if isinstance(body, list) else node.answer(body)

    return app


def logs_of(mined: Mined) -> list[Json]:
    return [
        {
            **_position(mined),
            "logIndex": hex(index),
            "address": encode_hex(log.address),
            "topics": [f"0x{topic:064x}" for topic in log.topics],
            "data": encode_hex(log.data),
            "removed": False,
        }
        for index, log in enumerate(mined.receipt.logs)
    ]


class Node:
    def __init__(self, chain: Chain) -> None:
        self._chain = chain
        self._methods: dict[str, Callable[..., object]] = {
            "eth_chainId": lambda: hex(CHAIN_ID),
            "eth_gasPrice": lambda: hex(0),
            "eth_blockNumber": lambda: hex(chain.head().block_number),
            "eth_getBlockByNumber": self._block,
            "eth_call": self._call,
            "eth_getCode": self._code,
            "eth_getLogs": self._logs,
            "eth_getTransactionCount": self._transaction_count,
            "eth_getTransactionReceipt": self._receipt,
            "eth_sendRawTransaction": self._send,
        }

    def answer(self, call: object) -> Json:
        reply = {"jsonrpc": "2.0", "id": call.get("id") if isinstance(call, dict) else None}
        try:
            return reply | {"result": self._dispatch(call)}
        except Reverted as revert:
            error = {"code": 3, "message": str(revert), "data": encode_hex(revert.data)}
        except RpcError as refusal:
            error = {"code": refusal.code, "message": str(refusal)}
        except (ValidationError, RLPException) as refusal:
            error = {"code": -32000, "message": str(refusal)}
        except (AttributeError, LookupError, TypeError, ValueError) as mistake:
            error = {"code": -32602, "message": f"invalid params: {mistake}"}
        return reply | {"error": error}

    def _dispatch(self, call: object) -> object:
        if not isinstance(call, dict) or "method" not in call:
            raise RpcError(-32600, "invalid request")
        if call["method"] not in self._methods:
            raise RpcError(-32601, f"the method {call['method']} does not exist")
        return self._methods[call["method"]](*call.get("params", []))

    def _block(self, tag: str, _with_transactions: bool = False) -> Json | None:
        header = self._chain.header(self._number(tag))
        if header is None:
            return None
        mined = self._chain.mined_in(header.block_number)
        return {
            "number": hex(header.block_number),
            "hash": encode_hex(header.hash),
            "parentHash": encode_hex(header.parent_hash),
            "timestamp": hex(header.timestamp),
            "gasLimit": hex(header.gas_limit),
            "gasUsed": hex(header.gas_used),
            "baseFeePerGas": hex(0),
            "transactions": [encode_hex(mined.transaction.hash)] if mined else [],
        }

    def _call(self, call: Json, tag: str = "latest") -> str:
        data = decode_hex(call.get("data") or call.get("input") or "0x")
        sender = call.get("from") or RELAYER.address
        return encode_hex(self._chain.call(call["to"], data, sender, self._header(tag)))

    def _code(self, address: str, tag: str = "latest") -> str:
        state = self._chain.state(self._header(tag))
        return encode_hex(state.get_code(to_canonical_address(address)))

    def _transaction_count(self, address: str, tag: str = "latest") -> str:
        return hex(self._chain.state(self._header(tag)).get_nonce(to_canonical_address(address)))

    def _logs(self, query: Json) -> list[Json]:
        first = self._number(query.get("fromBlock", "latest"))
        last = self._number(query.get("toBlock", "latest"))
        if first > last:
            raise RpcError(-32602, "invalid block range")
        if last - first >= MAX_LOG_BLOCKS:
            raise RpcError(-32614, f"eth_getLogs is limited to a {MAX_LOG_BLOCKS:,} range")
        addresses = _alternatives(query.get("address"))
        topics = [_alternatives(topic) for topic in query.get("topics") or []]
        return [
            log
            for number in range(first, last + 1)
            if (mined := self._chain.mined_in(number))
            for log in logs_of(mined)
            if _matches([addresses, *topics], [log["address"], *log["topics"]])
        ]

    def _receipt(self, transaction_hash: str) -> Json | None:
        mined = self._chain.mined(decode_hex(transaction_hash))
        if mined is None:
            return None
        return {
            **_position(mined),
            "from": encode_hex(mined.transaction.sender),
            "to": encode_hex(mined.transaction.to),
            "status": hex(1),
            "gasUsed": hex(mined.receipt.gas_used),
            "cumulativeGasUsed": hex(mined.receipt.gas_used),
            "logs": logs_of(mined),
        }

    def _send(self, raw_transaction: str) -> str:
        return encode_hex(self._chain.send(decode_hex(raw_transaction)).transaction.hash)

    def _number(self, tag: str) -> int:
        if tag in ("latest", "pending", "safe", "finalized"):
            return self._chain.head().block_number
        return 0 if tag == "earliest" else int(tag, 16)

    def _header(self, tag: str) -> BlockHeaderAPI:
        header = self._chain.header(self._number(tag))
        if header is None:
            raise RpcError(-32000, "header not found")
        if header.block_number <= self._chain.head().block_number - STATE_BLOCKS:
            raise RpcError(-32000, f"state at block #{header.block_number} is pruned")
        return header


def _position(mined: Mined) -> Json:
    return {
        "blockNumber": hex(mined.header.block_number),
        "blockHash": encode_hex(mined.header.hash),
        "transactionHash": encode_hex(mined.transaction.hash),
        "transactionIndex": hex(0),
    }


def _alternatives(wanted: str | list[str] | None) -> set[str]:
    """The values that one position of a log filter allows. Empty allows any."""
    return {value.lower() for value in ([wanted] if isinstance(wanted, str) else wanted or [])}


def _matches(wanted: list[set[str]], values: list[str]) -> bool:
    return len(wanted) <= len(values) and all(
        not allowed or value in allowed for allowed, value in zip(wanted, values, strict=False)
    )
