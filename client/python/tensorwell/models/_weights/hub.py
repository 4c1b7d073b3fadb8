"""A checkpoint on the Hugging Face hub."""

from __future__ import annotations

from typing import Any
from urllib.parse import quote

from tensorwell._base.extras import importing_extra
from tensorwell.models._weights.limits import MAX_FILE_BYTES, check_size

with importing_extra("models"):
    from huggingface_hub import constants, errors, utils

# As in the hub's current client. Older ones leave out 429 unless they are told.
_RETRIED_STATUSES = (408, 429, 500, 502, 503, 504)
# The hub may take longer to list a large model than to start sending a file.
_LISTING_TIMEOUTS = 3


class HubModel:
    """A folder of one commit of a model. Headers are fetched by range, and weights never."""

    def __init__(self, name: str, subfolder: str, revision: str | None) -> None:
        self._name = name
        self._prefix = f"{subfolder}/" if subfolder else ""
        source = self.describe()
        version = f"/revision/{quote(revision, safe='')}" if revision else ""
        try:
            utils.validate_repo_id(name)
            info = _get(f"api/models/{name}{version}", {}, _LISTING_TIMEOUTS).json()
            self._commit = info["sha"]
            names = sorted(file["rfilename"] for file in info.get("siblings") or ())
        except errors.HFValidationError:
            raise FileNotFoundError(f"{source}: no such file or folder") from None
        except Exception as error:  # Its HTTP client, and so its errors, differ between releases.
            at = f" at revision {revision!r}" if revision else ""
            if (status := _status(error)) in (401, 403, 404):
                raise FileNotFoundError(
                    f"{source} is not a file or folder here, and the hub has no such model{at} "
                    f"that you may read (HTTP {status}); check the name, or run `hf auth login`"
                ) from None
            raise ConnectionError(
                f"{source} is not a file or folder here, and asking the hub failed: {error}"
            ) from error
        self.files = [n.removeprefix(self._prefix) for n in names if n.startswith(self._prefix)]
        if not self.files:
            raise FileNotFoundError(f"{source}: the model on the hub has no such folder")

    def describe(self, file: str = "") -> str:
        return f"{self._name}/{self._prefix}{file}".rstrip("/")

    def read(self, file: str) -> bytes:
        data = self.read_range(file, 0, MAX_FILE_BYTES + 1)
        check_size(len(data), self.describe(file))
        return data

    def size(self, file: str) -> None:
        return None

    def read_range(self, file: str, start: int, count: int) -> bytes:
        path = f"{self._name}/resolve/{self._commit}/{quote(self._prefix + file)}"
        headers = {"Range": f"bytes={start}-{start + count - 1}", "Accept-Encoding": "identity"}
        try:
            return bytes(_get(path, headers).content)
        except Exception as error:
            if _status(error) == 416:  # The file ends before the range starts.
                return b""
            raise OSError(f"cannot read {self.describe(file)} from the hub: {error}") from error


def _get(path: str, headers: dict[str, str], timeouts: int = 1) -> Any:
    """Fetches with retries and a timeout, which `HfApi` lacks in some of its releases."""
    response = utils.http_backoff(
        "GET",
        f"{constants.ENDPOINT}/{path}",
        headers=utils.build_hf_headers(library_name="tensorwell") | headers,
        timeout=timeouts * constants.HF_HUB_DOWNLOAD_TIMEOUT,
        retry_on_status_codes=_RETRIED_STATUSES,
    )
    utils.hf_raise_for_status(response)
    return response


def _status(error: Exception) -> int | None:
    return getattr(getattr(error, "response", None), "status_code", None)
