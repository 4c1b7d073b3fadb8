"""A checkpoint on the Hugging Face hub."""

from __future__ import annotations

import json
from typing import Any
from urllib.parse import quote

from tensorwell._base.extras import importing_extra
from tensorwell.models._weights.limits import MAX_FILE_BYTES, check_size
from tensorwell.models._weights.repositories import Header

with importing_extra("models"):
    from huggingface_hub import constants, errors, utils

# As in the hub's current client. Older ones leave out 429 unless they are told.
_RETRIED_STATUSES = (408, 429, 500, 502, 503, 504)
# The hub may take longer to list a large model than to start sending a file.
_LISTING_TIMEOUTS = 3
_USUAL_HEADER_BYTES = 100_000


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
        data = self._read_start(file, MAX_FILE_BYTES + 1)
        check_size(len(data), self.describe(file))
        return data

    def read_header(self, file: str) -> Header:
        data = self._read_start(file, _USUAL_HEADER_BYTES)
        if data[8:9] != b"{":
            raise ValueError(f"{self.describe(file)} is not a safetensors file")
        end = 8 + int.from_bytes(data[:8], "little")
        check_size(end, f"the header of {self.describe(file)}")
        if end > len(data):
            data = self._read_start(file, end)
        try:
            entries = json.loads(data[8:end])
            entries.pop("__metadata__", None)
            return {name: _parse_entry(name, entry) for name, entry in entries.items()}
        except (ValueError, LookupError, TypeError, RecursionError) as error:
            raise ValueError(f"{self.describe(file)} is truncated or damaged: {error}") from None

    def _read_start(self, file: str, count: int) -> bytes:
        path = f"{self._name}/resolve/{self._commit}/{quote(self._prefix + file)}"
        headers = {"Range": f"bytes=0-{count - 1}", "Accept-Encoding": "identity"}
        try:
            return bytes(_get(path, headers).content)
        except Exception as error:
            if _status(error) == 416:  # An empty file has no range.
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


def _parse_entry(name: str, entry: Any) -> tuple[str, list[int]]:
    dtype, shape = entry["dtype"], list(entry["shape"])
    if not isinstance(dtype, str) or not all(type(size) is int and size >= 0 for size in shape):
        raise ValueError(f"{name[:200]!r} has no valid dtype and shape")
    return dtype, shape
