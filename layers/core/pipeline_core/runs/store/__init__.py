"""Tasks and their callers' data, in DynamoDB and S3."""
