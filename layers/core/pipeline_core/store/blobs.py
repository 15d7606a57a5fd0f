"""JSON too large for an item or for a Lambda response. All of a task's objects share a prefix."""

import hashlib
from dataclasses import dataclass

from botocore.exceptions import ClientError

from pipeline_core.domain.plan import Blob
from pipeline_core.infra import aws
from pipeline_core.protocol import limits
from pipeline_core.protocol.rawjson import Json
from pipeline_core.store.items import FORMAT

LINK_SECONDS = 60


def blob_for(task_id: str, value: Json) -> Blob:
    if len(value) <= limits.INLINE_BLOB_BYTES:
        return Blob(size=len(value), inline=bytes(value))
    # Named by content, so that two attempts at one step never overwrite each other.
    return Blob(size=len(value), key=f"{task_id}/data/{hashlib.sha256(value).hexdigest()}.json")


@dataclass(frozen=True)
class Blobs:
    bucket: str

    def put(self, blob: Blob, value: Json) -> Blob:
        if blob.key:
            self.upload(blob.key, value)
        return blob

    def get(self, blob: Blob) -> Json:
        if blob.key is None:
            return Json(blob.inline or b"")
        return Json(aws.s3().get_object(Bucket=self.bucket, Key=blob.key)["Body"].read())

    def upload(self, key: str, value: Json) -> None:
        aws.s3().put_object(
            Bucket=self.bucket,
            Key=key,
            Body=value,
            ContentType="application/json",
            Metadata={"format": str(FORMAT)},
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
        listing = aws.s3().list_objects_v2(Bucket=self.bucket, Prefix=f"{task_id}/")
        for entry in listing.get("Contents", []):
            aws.s3().delete_object(Bucket=self.bucket, Key=entry["Key"])
