"""The limits on size, but for those inside one template. docs/api.md lists the same figures."""

MB = 1024 * 1024

REQUEST_BYTES = 4 * MB
AGENT_BODY_BYTES = 8 * MB  # to an agent or from it, after decompression
TASK_OUTPUT_BYTES = 24 * MB
FETCHED_BYTES = 3 * MB
FEEDBACK_BYTES = 8000  # the built-in Forge's document, which may go on the chain whole
NESTING = 100

AGENT_ID_LENGTH = 64
SESSION_ID_LENGTH = 256
IDEMPOTENCY_KEY_LENGTH = 255
SECRET_LENGTH = 256
URL_LENGTH = 2048
QUERY_URL_LENGTH = 8000  # a GET agent's URL with its routed query
POINTER_LENGTH = 512
POINTER_DEPTH = 32
WIRED_FIELDS = 100  # per step
STEPS = 20  # the most that the MaxSteps parameter can allow
ERROR_LENGTH = 300
CALLBACK_ATTEMPTS = 10
RESUMES = 20  # of one task, each of which a further one has to read
PAUSE_SECONDS = 600  # of waiting for a seller that asks us to, with no answer in between
JOB_SECONDS = 3600  # of polling a seller that answered 202

WORKFLOW_BYTES = 1 * MB
WORKFLOW_STEPS = 32
PUBLICATION_BYTES = 200_000
PUBLICATIONS = 100
SCHEMA_CHECKS = 250_000  # of one keyword of a published workflow's inputs against one value
CALLS = 100  # that a workflow could make, counting every fallback and every possible item
TEMPLATE_LENGTH = 32_000  # of all the expressions in a workflow
DEBUG_BYTES = 8 * MB  # of inputs in a status, shared equally among a task's possible calls
ROWS = 10_000  # in one batch
ROWS_AT_ONCE = 50  # the most that a batch's `concurrency` may be
PAGE_ROWS = 500  # in one page of a batch's results
BATCH_KEEP_SECONDS = 7 * 24 * 3600  # how long a batch's results are kept, by default and at most
TOOL_RESULT_LENGTH = 20_000  # characters of a result that an MCP tool gives at a time

# Lambda's 6 MB counts a request or a response after JSON escaping, headers included.
INLINE_RESPONSE_BYTES = 6_000_000
# Larger JSON goes to S3, since DynamoDB charges for an item's size on every read.
INLINE_BLOB_BYTES = 8 * 1024


def describe(size: int) -> str:
    return f"{size // MB} MB ({size:,} bytes)" if size % MB == 0 else f"{size:,} bytes"


def escaped_size(body: bytes) -> int:
    """Of a text body, inside the JSON event that Lambda is given."""
    return len(body) + sum(map(body.count, b'"\\\n\r\t'))
