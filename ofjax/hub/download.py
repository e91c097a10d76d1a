"""Fetching from a URL. `urllib.request` and tqdm are slow to import, so they wait to be used."""

import hashlib
import os
import sys
from pathlib import Path
from typing import Any

from ofjax.serialization.files import replacing

_CHUNK_BYTES = 2**16
_SECONDS_OF_SILENCE = 120


def open_url(url: str, token: str | None = None) -> Any:
    """The server's response. The token is not passed on to where it redirects."""
    from urllib.request import Request, urlopen

    request = Request(url, headers={"User-Agent": "oneflow.hub"})
    if token:
        request.add_unredirected_header("Authorization", f"token {token}")
    return urlopen(request, timeout=_SECONDS_OF_SILENCE)


def announce(url: str, destination: Path) -> None:
    """Tell the user of a download into the cache."""
    print(f'Downloading: "{url}" to {destination}', file=sys.stderr)


def download_url_to_file(
    url: str, dst: str | os.PathLike, hash_prefix: str | None = None, progress: bool = True
) -> None:
    """Save what is at `url` as the file `dst`, which changes only if all of it arrives.

    Args:
        hash_prefix: How the file's SHA-256 must start, in hexadecimal.
        progress: Whether to draw a bar on stderr.
    """
    from tqdm import tqdm

    digest = hashlib.sha256()
    with replacing(Path(dst).expanduser()) as file, open_url(url) as response:
        length = response.headers.get("Content-Length")
        size = int(length) if length else None
        with tqdm(total=size, disable=not progress, unit="B", unit_scale=True) as bar:
            while chunk := response.read(_CHUNK_BYTES):
                digest.update(chunk)
                bar.update(file.write(chunk))
        # Reading in chunks takes a closed connection for the end of the file.
        if size is not None and file.tell() < size:
            raise ConnectionError(f"{url} was cut off after {file.tell()} of {size} bytes")
        if not digest.hexdigest().startswith((hash_prefix or "").lower()):
            raise RuntimeError(
                f"invalid hash value for {url}: its SHA-256 is {digest.hexdigest()}, "
                f"which does not start with {hash_prefix}"
            )
