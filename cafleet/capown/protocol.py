"""What client, master and worker agree on."""

import os
import re
from typing import Any, TypeVar

from cafleet import settings
from cafleet.errors import CafleetError

T = TypeVar("T")
Record = dict[str, Any]

PORT = 9230
CHUNK_BYTES = 256 << 10
UNFINISHED = ("pending", "running")
TASK_ID = r"[\w-]{1,64}"
HTTP_STATUS = {
    "schema_invalid": 400,
    "auth_denied": 401,
    "workspace_violation": 403,
    "worker_not_found": 404,
    "task_not_found": 404,
    "capability_not_found": 404,
    "execution_failed": 422,
    "connection_error": 502,
    "worker_offline": 503,
}


class CapownError(CafleetError):
    """A failure with one of the contract's codes."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code
        self.exit_code = 2 if code == "schema_invalid" else 1

    @classmethod
    def of(cls, error: Exception) -> "CapownError":
        return error if isinstance(error, CapownError) else cls("execution_failed", str(error))

    @classmethod
    def from_record(cls, record: Record) -> "CapownError":
        return cls(str(record.get("error_code", "connection_error")), str(record.get("error")))

    def record(self) -> Record:
        return {"error": str(self), "error_code": self.code}


def field(record: object, name: str, kind: type[T], default: T | None = None) -> T:
    """A checked value from a peer's JSON. With no default it is required."""
    value = record.get(name, default) if isinstance(record, dict) else None
    if type(value) is kind and not (isinstance(value, int) and not 0 <= value < 2**62):
        return value
    raise CapownError("schema_invalid", f"{name} is missing, or is not a valid {kind.__name__}")


def task_id(record: object, default: str | None = None) -> str:
    """The task id in a request, checked."""
    if not re.fullmatch(TASK_ID, value := field(record, "task_id", str, default), re.A):
        raise CapownError("schema_invalid", "task_id must be 1 to 64 letters, digits, _ or -")
    return value


def new_task_id() -> str:
    """An id for a task whose client gave none."""
    return os.urandom(8).hex()


def home(*parts: str) -> str:
    """A path in capown's own folder."""
    return os.path.join(settings.capown_home(), *parts)
