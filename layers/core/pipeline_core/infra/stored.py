"""What every stored document has in common."""

from pydantic import BaseModel, ConfigDict, Field


class Stored(BaseModel):
    """Fields that a later release added are kept, since old code runs on during an upgrade."""

    model_config = ConfigDict(
        extra="allow",
        ser_json_bytes="base64",
        val_json_bytes="base64",
        hide_input_in_errors=True,
        defer_build=True,  # a cold start builds only the documents that it reads
    )

    def document(self) -> str:
        return self.model_dump_json(exclude_none=True)


class Blob(Stored):
    """Users' JSON as opaque bytes: held here if it is small, and under an S3 key if not."""

    size: int
    inline: bytes | None = Field(default=None, repr=False)
    key: str | None = None
