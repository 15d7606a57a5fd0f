"""The few DynamoDB operations that both tables share. Items are flat: strings and integers."""

import random
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from botocore.exceptions import ClientError

from pipeline_core.infra import aws

FORMAT = 1  # of every stored item; raise it, with a migration, when old code could misread one

Item = dict[str, Any]

_RACES = {"ConditionalCheckFailed", "TransactionConflict"}


class Conflict(Exception):
    """Someone else wrote first."""


def get(keys: Mapping[str, Sequence[str]]) -> dict[str, Item]:
    """Read table → keys, consistently and in one round trip. The result is by key."""
    wanted: Any = {
        table: {"Keys": [{"pk": {"S": key}} for key in table_keys], "ConsistentRead": True}
        for table, table_keys in keys.items()
    }
    found: list[Item] = []
    for attempt in range(8):
        answer = aws.dynamodb().batch_get_item(RequestItems=wanted)
        found += [decode(item) for table in answer["Responses"].values() for item in table]
        if not (wanted := answer.get("UnprocessedKeys")):
            return {item["pk"]: item for item in found}
        back_off(attempt)
    raise Conflict("DynamoDB is throttling reads")


def put(table: str, item: Item, **allowed: Sequence[str]) -> dict[str, Any]:
    """Describe a write. With `attribute=[values]`, an existing item must have one of those."""
    request: dict[str, Any] = {"TableName": table, "Item": encode({**item, "format": FORMAT})}
    for attribute, values in allowed.items():
        slots = {f":v{index}": value for index, value in enumerate(values)}
        request |= {
            "ConditionExpression": f"attribute_not_exists(pk) OR #a IN ({', '.join(slots)})",
            "ExpressionAttributeNames": {"#a": attribute},
            "ExpressionAttributeValues": encode(slots),
        }
    return request


def write(puts: Sequence[Any]) -> None:
    """Apply all the puts or none. Raises `Conflict` if a condition fails."""
    try:
        if len(puts) == 1:
            aws.dynamodb().put_item(**puts[0])
        else:
            aws.dynamodb().transact_write_items(TransactItems=[{"Put": put} for put in puts])
    except ClientError as error:
        codes = {reason.get("Code") for reason in error.response.get("CancellationReasons", [])}
        if _RACES & {*codes, error.response["Error"]["Code"].removesuffix("Exception")}:
            raise Conflict from None
        raise


def due(table: str, queue: str, before: float) -> Iterator[Item]:
    """Entries of a table's sparse index, oldest first. Finished items are not in it."""
    pages = aws.dynamodb().get_paginator("query")
    for page in pages.paginate(
        TableName=table,
        IndexName="due",
        KeyConditionExpression="#queue = :queue AND due_at <= :before",
        ExpressionAttributeNames={"#queue": "queue"},
        ExpressionAttributeValues=encode({":queue": queue, ":before": int(before)}),
    ):
        yield from map(decode, page["Items"])


def back_off(attempt: int) -> None:
    time.sleep(random.uniform(0, 0.01 * 2**attempt))


def encode(item: Mapping[str, str | int]) -> dict[str, Any]:
    return {
        name: {"S": value} if isinstance(value, str) else {"N": str(value)}
        for name, value in item.items()
    }


def decode(item: Mapping[str, Any]) -> Item:
    decoded = {name: int(v["N"]) if "N" in v else v["S"] for name, v in item.items()}
    if decoded.get("format", FORMAT) > FORMAT:
        raise ValueError(f"{decoded['pk']} was written by a later release; deploy that one again")
    return decoded
