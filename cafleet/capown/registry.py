"""Users, tokens and workers. Only a token's hash is ever stored."""

import re
import secrets
import time
from hashlib import sha256

from cafleet.capown.backend import Backend
from cafleet.capown.protocol import CapownError, Record
from cafleet.system.clock import now

JOIN_SECONDS = 3600
NAME = r"(?!wrk_|(master|admin|all|none|default|self)$)[a-z0-9][a-z0-9._-]{0,47}"
FACTS = ("hostname", "os", "mode", "workspace", "capabilities")


def denied() -> CapownError:
    """The one refusal for any token that does not do."""
    return CapownError("auth_denied", "authentication failed")


def check_name(name: str) -> str:
    """The name, or an error if a worker cannot have it."""
    if not re.fullmatch(NAME, name):
        raise CapownError(
            "schema_invalid",
            f"a worker cannot be named '{name}': use up to 48 lower-case letters, digits, . _ or -,"
            " and no reserved word",
        )
    return name


def _digest(token: str) -> str:
    return sha256(token.encode(errors="replace")).hexdigest()


class Registry:
    """A master's users, tokens and workers."""

    def __init__(self, backend: Backend) -> None:
        self.backend = backend

    async def issue(self, kind: str, user: str, **more: object) -> str:
        """Kinds: client, worker, and the one-use client-invitation and worker-invitation."""
        token = f"cown_{secrets.token_hex(20)}"
        record = {"token_id": f"tok_{secrets.token_hex(4)}", "kind": kind, "user": user}
        await self.backend.put("tokens", _digest(token), record | {"created_at": now(), **more})
        return token

    async def invite(self, kind: str, user: str, seconds: int = JOIN_SECONDS) -> str:
        return await self.issue(f"{kind}-invitation", user, expires=int(time.time()) + seconds)

    async def holder(self, token: str, kind: str) -> Record:
        record = await self.backend.get("tokens", _digest(token))
        if not record or record["kind"] != kind or _expired(record):
            raise denied()
        return record

    async def enrol_client(self, invitation: str) -> Record:
        user = (await self.holder(invitation, "client-invitation"))["user"]
        if not await self.backend.delete("tokens", _digest(invitation)):
            raise denied()
        return {"token": await self.issue("client", user)}

    async def enrol_worker(self, invitation: str, name: str) -> Record:
        user = (await self.holder(invitation, "worker-invitation"))["user"]
        worker = {"worker_id": f"wrk_{secrets.token_hex(12)}", "worker_name": check_name(name)}
        # The name comes first, so that one which is taken does not spend the invitation.
        if not await self.backend.put(f"names/{user}", name, worker, replace=False):
            raise CapownError("schema_invalid", f"'{name}' is taken; choose another with --name")
        if not await self.backend.delete("tokens", _digest(invitation)):
            await self.backend.delete(f"names/{user}", name)
            raise denied()
        token = await self.issue("worker", user, **worker)
        await self.backend.put(
            f"workers/{user}", worker["worker_id"], worker | {"registered_at": now()}
        )
        return worker | {"token": token}

    async def workers(self, user: str) -> list[Record]:
        """Oldest first, with what each last said of itself."""
        owned, facts = (
            await self.backend.all(f"workers/{user}"),
            await self.backend.all(f"facts/{user}"),
        )
        ordered = sorted(owned.values(), key=lambda worker: worker["registered_at"])
        return [worker | facts.get(worker["worker_id"], {}) for worker in ordered]

    async def check_owner(self, user: str, worker_id: str) -> None:
        if not (worker_id.isascii() and await self.backend.get(f"workers/{user}", worker_id)):
            raise CapownError("worker_not_found", "you have no such worker")

    async def describe(self, worker: Record, facts: Record) -> None:
        known = {key: facts[key] for key in FACTS if key in facts}
        await self.backend.put(f"facts/{worker['user']}", worker["worker_id"], known)

    async def tokens(self) -> dict[str, Record]:
        stored = await self.backend.all("tokens")
        for digest in [digest for digest, record in stored.items() if _expired(record)]:
            await self.backend.delete("tokens", digest)
            del stored[digest]
        return dict(sorted(stored.items(), key=lambda item: item[1]["created_at"]))

    async def revoke(self, token_id: str) -> None:
        for digest, record in (await self.tokens()).items():
            if token_id not in (record["token_id"], record.get("worker_id")):
                continue
            if record["kind"] == "worker":
                for table, key in (
                    ("workers", "worker_id"),
                    ("facts", "worker_id"),
                    ("names", "worker_name"),
                ):
                    await self.backend.delete(f"{table}/{record['user']}", record[key])
            await self.backend.delete("tokens", digest)
            return
        raise CapownError("token_not_found", f"there is no token {token_id}")


def _expired(record: Record) -> bool:
    return "expires" in record and record["expires"] <= time.time()
