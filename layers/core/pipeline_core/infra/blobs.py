"""JSON too large for an item or for a Lambda response. All of a task's objects share a prefix."""

import hashlib
from typing import Any

from botocore.exceptions import ClientError

from pipeline_core.infra import aws
from pipeline_core.infra.part import part
from pipeline_core.infra.stored import Blob
from pipeline_core.protocol import limits
from pipeline_core.protocol.rawjson import Json

LINK_SECONDS = 60


def blob_for(task_id: str, value: Json, inline_bytes: int = limits.INLINE_BLOB_BYTES) -> Blob:
    if len(value) <= inline_bytes:
        return Blob(size=len(value), inline=bytes(value))
    # Named by content, so that two attempts at one call never overwrite each other.
    return Blob(size=len(value), key=f"{task_id}/data/{hashlib.sha256(value).hexdigest()}.json")


@part
class Blobs:
    bucket: str

    def put(self, blob: Blob, value: Json) -> Blob:
        if blob.key:
            self.upload(blob.key, value)
        return blob

    def get(self, blob: Blob, span: tuple[int, int] | None = None) -> Json:
        """`span` is where one value begins and ends inside it."""
        if blob.key is None:
            return Json((blob.inline or b"")[slice(*span or (None,))])
        part: Any = {"Range": f"bytes={span[0]}-{span[1] - 1}"} if span else {}
        return Json(aws.s3().get_object(Bucket=self.bucket, Key=blob.key, **part)["Body"].read())

    def copy(self, blob: Blob, task_id: str) -> Blob:
        if blob.key is None:
            return blob
        key = f"{task_id}/{blob.key.partition('/')[2]}"
        source = f"{self.bucket}/{blob.key}"
        aws.s3().copy_object(Bucket=self.bucket, Key=key, CopySource=source)
        return Blob(size=blob.size, key=key)

    def upload(self, key: str, value: Json) -> None:
        aws.s3().put_object(
            Bucket=self.bucket,
            Key=key,
            Body=value,
            ContentType="application/json",
            Metadata={"format": "1"},
        )

    def exists(self, key: str) -> bool:
        try:
            aws.s3().head_object(Bucket=self.bucket, Key=key)
        except ClientError as error:
            if error.response["ResponseMetadata"]["HTTPStatusCode"] != 404:
                raise
            return False
        return True

    def link(self, key: str) -> str:
        target = {"Bucket": self.bucket, "Key": key}
        return aws.s3().generate_presigned_url("get_object", target, LINK_SECONDS)

    def erase(self, task_id: str) -> None:
        pages = aws.s3().get_paginator("list_objects_v2")
        for page in pages.paginate(Bucket=self.bucket, Prefix=f"{task_id}/"):
            if entries := page.get("Contents"):
                answer = aws.s3().delete_objects(
                    Bucket=self.bucket, Delete={"Objects": [{"Key": e["Key"]} for e in entries]}
                )
                if errors := answer.get("Errors"):  # reported inside a 200
                    raise RuntimeError(f"S3 kept an object: {errors[0].get('Code')}")
