"""Requests to one bucket, through `obstore`. This is the only file that uses it.

Its errors can quote keys and signed addresses, so each is told anew here, and is not kept as a cause.
"""

import datetime as dt
import os
import re
import threading
import time
from collections.abc import Callable
from functools import lru_cache
from typing import IO, Any, NamedTuple, TypeVar

from m3lake.core.errors import LakeError, UnreachableError
from m3lake.core.extras import require_extra
from m3lake.core.forks import fork_error

Result = TypeVar("Result")

# With these, a server that refuses connections is given up within 15 s, and one that says nothing after 30 s.
RETRY = {
    "max_retries": 12,
    "retry_timeout": dt.timedelta(seconds=10),
    "backoff": {"init_backoff": dt.timedelta(milliseconds=30), "max_backoff": dt.timedelta(seconds=3), "base": 3},
}
# Plain HTTP is used only where the user's own endpoint starts with it.
CLIENT = {"allow_http": True, "connect_timeout": "5s", "read_timeout": "30s", "timeout": "10min"}
# obstore does not retry a listing that is cut short, or some requests whose connection drops. Those fail at once.
_ATTEMPTS, _SECONDS_OF_A_QUICK_FAILURE = 5, 4
# A store takes at most 10,000 parts.
_PART_BYTES, _MOST_PARTS, _PARTS_AT_A_TIME = 8 << 20, 10_000, 6
_VARIABLES = ("AWS_", "AZURE_", "GOOGLE_")
_SECRET_NAME = re.compile("key|token|secret|password|credential|sas", re.IGNORECASE)
_SOURCES_OF_AWS_KEYS = re.compile("access_key|web_identity|container_credentials|skip_signature", re.IGNORECASE)
_WORDS_OF_S3 = re.compile("endpoint|access_key|session_token|region", re.IGNORECASE)
# obstore's threads do not survive a fork.
_first_user: dict[str, int] = {}
_connecting = threading.Lock()


class StoreError(LakeError, OSError):
    """A request failed. It is an OSError too, so that what copes with a failing drive copes with a bucket."""


class MissingObjectError(StoreError, FileNotFoundError):
    pass


class ConditionError(StoreError, FileExistsError):
    """The object exists, or is not the version that was expected."""


class RefusedError(UnreachableError):
    """The store answers, but not to these keys or this request."""


class ForbiddenError(RefusedError):
    """The place is closed to these keys."""


class _NoReplyError(UnreachableError):
    pass


class Entry(NamedTuple):
    key: str
    bytes: int
    # It changes with the object's content.
    tag: str
    modified: dt.datetime


class Bucket:
    def __init__(self, url: str, options: dict[str, str], variables: dict[str, str]) -> None:
        require_extra("cloud", "obstore", "Object storage")
        from obstore.store import from_url

        self._url, settings = url, variables | options
        self._secrets = [value for name, value in settings.items() if _SECRET_NAME.search(name) and len(value) > 5]
        self.has_failed = False
        if url.startswith("s3:"):
            _check_s3_settings(settings)
        is_kept_from_asking = variables.get("AWS_EC2_METADATA_DISABLED", "").lower() == "true"
        if url.startswith("s3:") and is_kept_from_asking and not any(map(_SOURCES_OF_AWS_KEYS.search, settings)):
            raise UnreachableError(
                f"There are no keys for {url}. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or give "
                "storage_options. For a public bucket, give {'skip_signature': True}."
            )
        connect: Any = from_url
        client = CLIENT | {name: options.pop(name) for name in CLIENT if name in options}
        self._store = self._asked("", lambda: connect(url, config=options, client_options=client, retry_config=RETRY))

    def get(self, key: str) -> tuple[bytes, Entry]:
        def whole() -> tuple[bytes, Entry]:
            reply = self._store.get(key)
            entry = _entry(reply.meta)
            return bytes(reply.bytes()), entry

        return self._asked(key, whole)

    def get_range(self, key: str, start: int, stop: int, size: int) -> memoryview:
        """Of an object that must have this size."""

        def part() -> memoryview:
            reply = self._store.get(key, options={"range": (start, stop)})
            self._check_size(key, reply.meta["size"], size)
            return memoryview(reply.bytes())

        try:
            return self._asked(key, part)
        except MissingObjectError:
            raise
        except StoreError:
            # A range beyond the end of an object that was cut short is refused.
            self._check_size(key, self.head(key).bytes, size)
            raise

    def head(self, key: str) -> Entry:
        return _entry(self._asked(key, lambda: self._store.head(key)))

    def put(self, key: str, content: bytes) -> None:
        self._asked(key, lambda: self._store.put(key, content, use_multipart=False))

    def put_if(self, key: str, content: bytes, tag: str | None) -> None:
        """Only if the object has this tag, or with None, if there is no such object.

        After any error, ConditionError too, the put may have succeeded: a reply can be lost, and a retry then fails.
        """
        self._asked(key, lambda: self._store.put(key, content, mode="create" if tag is None else _version(tag)))

    def upload(self, key: str, file: IO[bytes]) -> None:
        size = file.seek(0, os.SEEK_END)
        parts = {"chunk_size": max(_PART_BYTES, size // _MOST_PARTS + 1), "max_concurrency": _PARTS_AT_A_TIME}

        def from_the_start() -> None:
            file.seek(0)
            self._store.put(key, file, **parts)

        try:
            self._asked(key, from_the_start)
        except MissingObjectError:
            # If the reply to its last step is lost, the retry of that step finds the upload gone.
            if self.head(key).bytes != size:
                raise

    def copy(self, key: str, new_key: str) -> None:
        self._asked(key, lambda: self._store.copy(key, new_key))

    def delete(self, keys: list[str]) -> None:
        """Those that are missing already are no error."""
        try:
            self._asked(keys[0], lambda: self._store.delete(keys))
        except MissingObjectError:
            # Some stores stop at the first that is missing.
            for key in keys if len(keys) > 1 else ():
                self.delete([key])

    def below(self, folder: str, after: str | None = None) -> list[Entry]:
        """At any depth, and only those whose keys come after this one."""
        return list(map(_entry, self._asked(folder, lambda: self._store.list(folder or None, offset=after).collect())))

    def inside(self, folder: str) -> tuple[list[Entry], list[str]]:
        """Its objects and its folders."""
        found = self._asked(folder, lambda: self._store.list_with_delimiter(folder or None))
        # Consoles make an empty object to stand for a folder.
        return [_entry(own) for own in found["objects"] if own["path"] != folder], list(found["common_prefixes"])

    def _check_size(self, key: str, size: int, expected: int) -> None:
        if size != expected:
            raise LakeError(f"{self._url}/{key} has {size} bytes where {expected} were written. Restore it.")

    def _asked(self, key: str, request: Callable[[], Result]) -> Result:
        from obstore.exceptions import BaseError

        if _first_user.setdefault("process", os.getpid()) != os.getpid():
            raise fork_error("object storage had been used")
        started = time.monotonic()
        for _ in range(_ATTEMPTS):
            try:
                return request()
            except BaseException as error:
                # A panic in obstore has no class that could be imported.
                if not isinstance(error, BaseError | OSError | ValueError) and type(error).__name__ != "PanicException":
                    raise
                failure = self._explained(f"{self._url}/{key}".rstrip("/"), error)
            if not isinstance(failure, _NoReplyError) or time.monotonic() - started > _SECONDS_OF_A_QUICK_FAILURE:
                break
        self.has_failed = self.has_failed or isinstance(failure, UnreachableError)
        raise failure

    def _explained(self, place: str, error: BaseException) -> LakeError:
        kind, text = type(error).__name__, str(error)
        code = found[1] if (found := re.search(r"<Code>(\w+)</Code>", text)) else ""
        status = found[1] if (found := re.search(r"status code: (\d{3})", text)) else ""
        if kind in ("AlreadyExistsError", "PreconditionError"):
            return ConditionError(f"Another writer has stored {place}.")
        if code in ("NoSuchBucket", "ContainerNotFound"):
            return UnreachableError(f"The bucket of {place} does not exist. Check its name and region, or make it.")
        if isinstance(error, FileNotFoundError):
            return MissingObjectError(f"{place} is missing. Restore it from a backup.")
        if kind in ("PermissionDeniedError", "UnauthenticatedError") or status in ("401", "403"):
            return ForbiddenError(
                f"Access to {place} was refused ({code or status or kind}). Check the keys in storage_options or the "
                "environment, and what they are allowed to do."
            )
        if kind in ("UnknownConfigurationKeyError", "PanicException") or not hasattr(self, "_store"):
            return RefusedError(f"storage_options do not suit {place}: {self._without_secrets(text)}")
        if status.startswith("4") and status not in ("408", "429"):
            # An expired token is one. A range beyond an object's end is about that object alone.
            refusal = StoreError if status == "416" else RefusedError
            return refusal(
                f"The store refused a request for {place} ({code or status}). Check the keys and the region."
            )
        return _NoReplyError(
            f"Could not reach {place}. Check the endpoint, the region and the network. ({self._without_secrets(text)})"
        )

    def _without_secrets(self, text: str) -> str:
        """The first line, without a reply's body, or the parts of an address that can hold a signature."""
        text = re.sub(r"\?\S*|(?<=//)\S*@", "", re.split(r"\n|<", text, maxsplit=1)[0])
        for secret in self._secrets:
            text = text.replace(secret, "...")
        return text.strip(" :.")


def bucket_at(url: str, options: tuple[tuple[str, str], ...]) -> Bucket:
    """Shared, so that its connections stay open. The provider's variables count as they are now."""
    variables = tuple((name, os.environ[name]) for name in os.environ if name.startswith(_VARIABLES))
    # Two threads that import obstore at once can each find it half made.
    with _connecting:
        return _bucket_at(url, options, variables)


@lru_cache(maxsize=32)
def _bucket_at(url: str, options: tuple[tuple[str, str], ...], variables: tuple[tuple[str, str], ...]) -> Bucket:
    return Bucket(url, dict(options), dict(variables))


def _check_s3_settings(settings: dict[str, str]) -> None:
    """obstore would panic at its first request."""
    for name, value in settings.items():
        if _WORDS_OF_S3.search(name) and re.search(r"[^!-~]", value):
            raise RefusedError(f"{name} holds a space, a line's end or another odd character. Remove it.")
        if re.search("endpoint(_url(_s3)?)?$", name, re.IGNORECASE) and not re.match("https?://", value):
            raise RefusedError(f"{name} must start with https:// or http://.")


def _entry(described: Any) -> Entry:
    # Google's store goes by a version, and the others by a tag, which only some replies put in quotes.
    tag = f"{(described['e_tag'] or '').strip(chr(34))} {described['version'] or ''}"
    return Entry(described["path"], described["size"], tag.strip(), described["last_modified"])


def _version(tag: str) -> dict[str, str]:
    e_tag, _, version = tag.partition(" ")
    return {"e_tag": f'"{e_tag}"'} | ({"version": version} if version else {})
