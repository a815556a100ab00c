"""Where a release file and its encoder come from: a path, or the collector."""

import hashlib
import shutil
import threading
import time
from pathlib import Path
from typing import Any
from urllib.parse import urljoin

from feedback_pipeline.contract.release import Encoder, ReleaseFile

TIMEOUT_SECONDS = 5
ENCODER_FILES = ("tokenizer.json", "model.onnx")


def open_url(url: str, token: str | None, body: bytes | None = None, timeout: float = TIMEOUT_SECONDS) -> Any:
    """A POST that is redirected raises `HTTPError`. urllib would go on with a GET, and leave the body behind."""
    import urllib.request

    request = urllib.request.Request(url, body, {"Content-Type": "application/json"})
    if token:
        request.add_unredirected_header("Authorization", f"Bearer {token}")
    if body is None:
        return urllib.request.urlopen(request, timeout=timeout)

    class Unfollowed(urllib.request.HTTPRedirectHandler):
        def redirect_request(self, *_: Any, **__: Any) -> None:
            return None

    return urllib.request.build_opener(Unfollowed).open(request, timeout=timeout)


def status_of(code: int) -> str:
    """For a warning. It leaves out where a redirect leads, since that may repeat a secret address."""
    if 300 <= code < 400:
        return f"HTTP {code}, a redirect: check the address, and any sign-in proxy"
    return f"HTTP {code}"


def own_folder() -> Path:
    from platformdirs import user_state_path

    return user_state_path("feedback-pipeline")


class FileSource:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._seen: object = None

    def newer(self) -> ReleaseFile | None:
        """The file, if it has changed since the last call. A fault is raised once."""
        stamp = None
        if self._path.exists():
            status = self._path.stat()
            stamp = (status.st_ino, status.st_mtime_ns, status.st_size)
        seen, self._seen = self._seen, [stamp]
        return None if seen == [stamp] else ReleaseFile.model_validate_json(self._path.read_bytes())

    def encoder_folder(self, encoder: Encoder) -> Path:
        return self._path.parent / encoder.location


class UrlSource:
    """Only the first fetch is waited for. Later ones run in the background."""

    def __init__(self, url: str, token: str | None, refresh_seconds: float) -> None:
        self._url, self._token, self._refresh_seconds = url, token, refresh_seconds
        self._due: float | None = None
        self._body = b""
        self._fetched: list[ReleaseFile | Exception] = []

    def _fetch(self) -> None:
        try:
            with open_url(self._url, self._token) as response:
                body = response.read()
            if body != self._body:
                self._fetched.append(ReleaseFile.model_validate_json(body))
                self._body = body
        except Exception as error:
            self._fetched.append(error)

    def newer(self) -> ReleaseFile | None:
        if self._due is None or time.monotonic() >= self._due:
            is_first, self._due = self._due is None, time.monotonic() + self._refresh_seconds
            (thread := threading.Thread(target=self._fetch, daemon=True)).start()
            thread.join(TIMEOUT_SECONDS if is_first else 0)
        fetched, self._fetched = self._fetched, []
        files = [item for item in fetched if isinstance(item, ReleaseFile)]
        if fetched and not files:
            raise OSError(str(fetched[-1]))
        return files[-1] if files else None

    def encoder_folder(self, encoder: Encoder) -> Path:
        from tempfile import TemporaryDirectory

        folder = own_folder() / "encoders" / hashlib.sha256(encoder.sha256.encode()).hexdigest()[:16]
        if not (folder / ENCODER_FILES[-1]).exists():
            folder.mkdir(parents=True, exist_ok=True)
            with TemporaryDirectory(dir=folder) as scratch:
                for name in ENCODER_FILES:
                    url = urljoin(self._url, f"./{encoder.location}/{name}")
                    with open_url(url, self._token) as response, Path(scratch, name).open("wb") as file:
                        shutil.copyfileobj(response, file)
                with Path(scratch, ENCODER_FILES[-1]).open("rb") as model:
                    if hashlib.file_digest(model, "sha256").hexdigest() != encoder.sha256:
                        raise OSError("the downloaded encoder isn't the one that the release names")
                for name in ENCODER_FILES:
                    Path(scratch, name).replace(folder / name)
        return folder
