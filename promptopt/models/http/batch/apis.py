"""OpenAI's Batch API and Anthropic's Message Batches, behind one interface."""

import json
from collections.abc import AsyncIterator, Collection
from dataclasses import dataclass
from typing import IO, Any, Protocol

from promptopt.errors import Stopped
from promptopt.models.http.errors import ApiError
from promptopt.models.http.negotiation import HttpCall
from promptopt.models.http.transport import SdkTransport

type BatchResult = tuple[str | None, Any]
"""A row's id, with its reply or fault. An id of None stands for every row not yet named."""

EXPIRED = ApiError(408, "the batch ended before this request was answered")

_CANCELLED = "Someone cancelled the batch. To send what it left undone, run the command again."
_CLOCK_SLACK = 24 * 3600
"""How far this machine's clock may be ahead of the provider's."""
_TRANSFER_SECONDS = 1800
_ANTHROPIC_STATUSES = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "request_too_large": 413,
}


@dataclass
class RemoteBatch:
    """A batch that was sent to a provider, or was about to be."""

    token: str
    """Our name for the batch. It begins each row's id, and is stored before anything is sent."""
    run: str | None
    created: float
    size: int
    remote: str | None = None
    """The provider's name for it."""


class BatchStillUnknown(Exception):
    """Whether a batch arrived cannot be told until some batch of its size has ended."""


class BatchApi(Protocol):
    """What a provider's batch API must offer."""

    transport: SdkTransport
    most_rows: int
    most_bytes: int

    def line(self, row_id: str, call: HttpCall) -> bytes: ...

    async def create(self, job: RemoteBatch, path: str, lines: IO[bytes]) -> str: ...

    async def find(self, job: RemoteBatch, others: Collection[str]) -> str | None:
        """The provider's name for a job whose reply was lost, or None if it never arrived."""

    async def has_ended(self, job: RemoteBatch) -> bool: ...

    def results(self, job: RemoteBatch) -> AsyncIterator[BatchResult]: ...

    async def delete(self, job: RemoteBatch) -> None:
        """Removes the job's text from the provider's storage."""


class OpenAIBatches:
    """OpenAI's Batch API, which takes and returns JSON Lines files."""

    most_rows = 50_000
    most_bytes = 200_000_000

    def __init__(self, transport: SdkTransport) -> None:
        self.transport = transport

    def line(self, row_id: str, call: HttpCall) -> bytes:
        head = f'{{"custom_id":"{row_id}","method":"POST","url":"/v1{call.path}","body":'
        return head.encode() + call.body() + b"}\n"

    async def create(self, job: RemoteBatch, path: str, lines: IO[bytes]) -> str:
        client = self.transport.client
        file = await client.files.create(
            file=(_file_name(job), lines), purpose="batch", timeout=_TRANSFER_SECONDS
        )
        batch = await client.batches.create(
            input_file_id=file.id,
            endpoint=f"/v1{path}",
            completion_window="24h",
            metadata={"promptopt": job.token},
        )
        return str(batch.id)

    async def find(self, job: RemoteBatch, others: Collection[str]) -> str | None:
        async for batch in self.transport.client.batches.list(limit=100):
            if batch.created_at < job.created - _CLOCK_SLACK:
                break
            if (batch.metadata or {}).get("promptopt") == job.token:
                return str(batch.id)
        return None

    async def has_ended(self, job: RemoteBatch) -> bool:
        batch = await self.transport.client.batches.retrieve(job.remote)
        return batch.status in ("completed", "failed", "expired", "cancelled")

    async def results(self, job: RemoteBatch) -> AsyncIterator[BatchResult]:
        batch = await self.transport.client.batches.retrieve(job.remote)
        for file in _result_files(batch):
            async with self.transport.client.files.with_streaming_response.content(
                file
            ) as download:
                async for line in _json_lines(download.iter_bytes()):
                    yield line["custom_id"], _openai_outcome(line)
        if batch.status == "cancelled":
            yield None, Stopped(_CANCELLED)
        if batch.status == "failed":
            errors = batch.errors.data if batch.errors else None
            yield None, ApiError.of(400, errors[0].to_dict() if errors else "the batch failed")

    async def delete(self, job: RemoteBatch) -> None:
        client = self.transport.client
        # By name, since the id of an upload is unknown if its reply was lost.
        listed = client.files.list(purpose="batch")
        for file in [file.id async for file in listed if file.filename == _file_name(job)]:
            await client.files.delete(file)
        if job.remote:
            for file in _result_files(await client.batches.retrieve(job.remote)):
                await client.files.delete(file)


class AnthropicBatches:
    """Anthropic's Message Batches API, which takes its requests in one JSON body."""

    most_rows = 100_000
    most_bytes = 255_000_000

    def __init__(self, transport: SdkTransport) -> None:
        self.transport = transport

    def line(self, row_id: str, call: HttpCall) -> bytes:
        return b',{"custom_id":"%s","params":%s}' % (row_id.encode(), call.body())

    async def create(self, job: RemoteBatch, path: str, lines: IO[bytes]) -> str:
        head, tail = b'{"requests":[', b"]}"
        length = len(head) + lines.seek(0, 2) - 1 + len(tail)

        async def body() -> AsyncIterator[bytes]:
            yield head
            lines.seek(1)  # Past the first line's comma.
            while chunk := lines.read(2**20):
                yield chunk
            yield tail

        options = {"headers": {"Content-Length": str(length)}, "timeout": _TRANSFER_SECONDS}
        batch = await self.transport.client.post(
            "/v1/messages/batches", cast_to=object, content=body(), options=options
        )
        return str(batch["id"])

    async def find(self, job: RemoteBatch, others: Collection[str]) -> str | None:
        """A batch carries no label here. Only its size, and its row ids once it ends, tell."""
        batches, undecided = self.transport.client.messages.batches, False
        async for batch in batches.list(limit=100):
            if batch.created_at.timestamp() < job.created - _CLOCK_SLACK:
                break
            if batch.id in others or sum(batch.request_counts.to_dict().values()) != job.size:
                continue
            if batch.processing_status != "ended":
                undecided = True
            elif batch.results_url and await self._is_ours(batch.id, job):
                return str(batch.id)
        if undecided:
            raise BatchStillUnknown
        return None

    async def has_ended(self, job: RemoteBatch) -> bool:
        batch = await self.transport.client.messages.batches.retrieve(job.remote)
        return bool(batch.processing_status == "ended")

    async def results(self, job: RemoteBatch) -> AsyncIterator[BatchResult]:
        async with self._download(job.remote) as download:
            async for line in _json_lines(download.iter_bytes()):
                yield line["custom_id"], _anthropic_outcome(line["result"])

    async def delete(self, job: RemoteBatch) -> None:
        if job.remote:
            await self.transport.client.messages.batches.delete(job.remote)

    async def _is_ours(self, remote: str, job: RemoteBatch) -> bool:
        async with self._download(remote) as download:
            async for line in _json_lines(download.iter_bytes()):
                return bool(line["custom_id"].startswith(job.token))
        return False

    def _download(self, remote: str | None) -> Any:
        return self.transport.client.messages.batches.with_streaming_response.results(remote)


def _file_name(job: RemoteBatch) -> str:
    return f"promptopt-{job.token}.jsonl"


def _result_files(batch: Any) -> list[str]:
    return [file for file in (batch.output_file_id, batch.error_file_id) if file]


def _openai_outcome(line: dict[str, Any]) -> Any:
    if reply := line.get("response"):
        status = reply["status_code"]
        return reply["body"] if status == 200 else ApiError.of(status, reply["body"])
    error = ApiError.of(EXPIRED.status, line)
    return Stopped(_CANCELLED) if "batch_cancelled" in error.codes else error


def _anthropic_outcome(result: dict[str, Any]) -> Any:
    if result["type"] == "succeeded":
        return result["message"]
    if result["type"] == "errored":
        kind = result["error"]["error"]["type"]
        return ApiError.of(_ANTHROPIC_STATUSES.get(kind, 500), result["error"])
    return Stopped(_CANCELLED) if result["type"] == "canceled" else EXPIRED


async def _json_lines(chunks: AsyncIterator[bytes]) -> AsyncIterator[Any]:
    """Splits bytes: the SDKs' `iter_lines` also splits at U+2028, which answers may hold."""
    rest = b""
    async for chunk in chunks:
        *lines, rest = (rest + chunk).split(b"\n")
        for line in filter(bytes.strip, lines):
            yield json.loads(line)
    if rest.strip():
        yield json.loads(rest)
