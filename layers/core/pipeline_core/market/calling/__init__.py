"""One purchase from a seller: paying, retrying, polling, and reading its answer."""
