"""Identifies an image by the bytes of its file, so that it is recognised under any name.

Indexes and checkpoints store these hashes, so the way in which they are computed must not change.
"""

import hashlib
import os

_HASH_LENGTH = 16  # hexadecimal digits, which are 64 bits
_CHUNK_BYTES = 2**18

PathLike = str | os.PathLike[str]


def short_hash(content: bytes) -> str:
    """Return the hash that :func:`file_hash` gives for a file with this content."""
    return hashlib.sha256(content).hexdigest()[:_HASH_LENGTH]


def file_hash(path: PathLike) -> str:
    """Return the first 16 hexadecimal digits of a file's SHA-256."""
    digest = hashlib.sha256()
    with open(path, 'rb', buffering=0) as stream:
        while chunk := stream.read(_CHUNK_BYTES):
            digest.update(chunk)
    return digest.hexdigest()[:_HASH_LENGTH]


def file_stamp(path: PathLike) -> str:
    """Return a text that changes whenever a file is written to or replaced. The file is not read."""
    status = os.stat(path)
    return f'{status.st_size:x}-{status.st_ino:x}-{status.st_mtime_ns:x}-{status.st_ctime_ns:x}'
