"""Content hashes that do not depend on the order of keys."""

import hashlib
import json


def canonical_json(value: object) -> str:
    """A value as JSON, in the one spelling that hashes are taken of."""
    return json.dumps(
        value, sort_keys=True, separators=(",", ":"), ensure_ascii=False, allow_nan=False
    )


def digest(value: object) -> str:
    """The SHA-256 of bytes, or of a JSON value's canonical spelling."""
    data = value if isinstance(value, bytes) else canonical_json(value).encode()
    return hashlib.sha256(data).hexdigest()
