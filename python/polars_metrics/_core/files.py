"""Puts a file in place whole, so that no reader sees a part of it."""

import os
import secrets
import shutil
from pathlib import Path


def write_atomically(target: Path, content: bytes) -> None:
    target = target.resolve()
    partial = target.with_name(f".{secrets.token_hex(8)}.partial")
    try:
        with partial.open("xb") as file:
            if target.exists():
                shutil.copymode(target, partial)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)
