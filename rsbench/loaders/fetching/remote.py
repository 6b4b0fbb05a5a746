"""Reading byte ranges of one file on the Hub.

`hf_hub_download` can neither fetch a part of a file nor resume after a kill, so this reads ranges through
the client's session, with its address, token and error handling.
"""

import io
import threading
import time
from collections import deque
from collections.abc import Generator
from functools import partial
from typing import Any
from urllib.parse import urlsplit

import httpx2
import huggingface_hub as hub
from huggingface_hub.utils import build_hf_headers, hf_raise_for_status

from rsbench.errors import InputError
from rsbench.loaders.dataset import HubArchive
from rsbench.loaders.hub_errors import with_retries

# The Hub allows an anonymous client 3,000 file requests in five minutes.
REQUESTS_PER_WINDOW = 2500
WINDOW_SECONDS = 300.0
_TIMEOUT_SECONDS = 30


class RemoteFile:
    """Resolved once: ranges then go to the storage address, which the Hub's limits do not count."""

    def __init__(self, archive: HubArchive) -> None:
        self.name = f"{archive.repository}/{archive.filename}"
        self._url_at = partial(hub.hf_hub_url, archive.repository, archive.filename, repo_type="dataset")
        self._hub_requests: deque[float] = deque(maxlen=REQUESTS_PER_WINDOW)
        self._lock = threading.Lock()
        metadata = with_retries(self.name, partial(self._resolve, archive.revision))
        # A branch may move while we read.
        self._revision = metadata.commit_hash or archive.revision
        self.size: int = metadata.size or 0
        self.sha256: str | None = metadata.etag if len(metadata.etag or "") == 64 else None

    def open(self, start: int = 0, end: int | None = None) -> io.BufferedReader:
        """A seekable stream, fetched no further than `end`, that carries on over cut connections."""
        return io.BufferedReader(_RangeReader(self, start, self.size if end is None else end))

    def chunks(self, start: int, end: int) -> Generator[bytes]:
        """One request."""
        location = self._location
        headers = {"Range": f"bytes={start}-{end - 1}", "Accept-Encoding": "identity"}
        # The token goes to the Hub alone, never to the storage host.
        if on_hub := urlsplit(location)[:2] == urlsplit(hub.constants.ENDPOINT)[:2]:
            self._wait_for_turn()
            headers |= build_hf_headers()
        with hub.get_session().stream("GET", location, headers=headers, timeout=_TIMEOUT_SECONDS) as response:
            if response.status_code in (401, 403) and not on_hub:
                self._resolve(self._revision)
                raise httpx2.ReadError("the signed address expired")
            hf_raise_for_status(response)
            if response.status_code != 206 and (start, end) != (0, self.size):
                raise InputError(
                    f"{self.name}: the server ignores byte ranges. Check HF_ENDPOINT and proxies."
                )
            yield from response.iter_bytes()

    def _resolve(self, revision: str) -> hub.HfFileMetadata:
        self._wait_for_turn()
        # With this Accept header, the answer is a plain address whether or not Xet is in use.
        url, headers = self._url_at(revision=revision), {"Accept": "*/*"}
        metadata = hub.get_hf_file_metadata(url, timeout=_TIMEOUT_SECONDS, headers=headers)
        self._location = metadata.location
        return metadata

    def _wait_for_turn(self) -> None:
        with self._lock:
            if len(self._hub_requests) == self._hub_requests.maxlen:
                time.sleep(max(0, self._hub_requests[0] + WINDOW_SECONDS - time.monotonic()))
            self._hub_requests.append(time.monotonic())


class _RangeReader(io.RawIOBase):
    def __init__(self, file: RemoteFile, start: int, end: int) -> None:
        self._file, self._position, self._end = file, start, end
        self._chunks: Generator[bytes] | None = None
        self._pending = memoryview(b"")

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self._position, self._end)[whence]
        if position < 0:
            raise OSError("seek before the start of the file")
        if position != self._position:
            self._hang_up()
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        if not self._pending and self._position < self._end:
            self._pending = memoryview(with_retries(self._file.name, self._next_chunk))
        count = min(len(buffer), len(self._pending))
        buffer[:count], self._pending = self._pending[:count], self._pending[count:]
        self._position += count
        return count

    def close(self) -> None:
        self._hang_up()
        super().close()

    def _next_chunk(self) -> bytes:
        chunks, self._chunks = self._chunks or self._file.chunks(self._position, self._end), None
        if not (chunk := next(chunks, b"")):
            raise httpx2.ReadError("the answer ended early")
        # Reading to the very end returns the connection to the pool.
        if self._position + len(chunk) < self._end or next(chunks, None):
            self._chunks = chunks
        return chunk

    def _hang_up(self) -> None:
        if self._chunks:
            self._chunks.close()
        self._chunks, self._pending = None, memoryview(b"")
