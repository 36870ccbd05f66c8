"""The fake server's OpenAI Batch API and Anthropic Message Batches."""

import json
import re
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import count

from aiohttp import web

from tests.fake_apis import Refusal


@dataclass
class Job:
    id: str
    rows: list
    """Each is a custom id, a path and a body."""
    headers: dict
    request: dict = field(default_factory=dict)
    created: float = field(default_factory=time.time)
    state: dict | None = None
    """Set when the job has ended."""
    results: list = field(default_factory=list)
    deleted: bool = False

    @property
    def anthropic(self):
        return self.id.startswith("msgbatch")


class Batches:
    """A job ends when first polled or listed, unless `paused`. Results come in reverse order."""

    def __init__(self, server):
        self.jobs = {}
        self.files = {}
        self.paused = False
        self.expire = 0
        """So many of the next rows expire unanswered."""
        self.cancel = False
        """Those rows are cancelled instead."""
        self.lose_receipts = 0
        """So many of the next jobs are created, but the connection breaks before the reply."""
        self.most_queued = None
        """An OpenAI job with more rows fails, as one over the limit on queued tokens does."""
        self._server = server
        self._ids = count(1)

    def routes(self):
        return [
            web.post("/v1/files", self._upload),
            web.get("/v1/files", self._list_files),
            web.get("/v1/files/{id}/content", self._download),
            web.delete("/v1/files/{id}", self._delete_file),
            web.post("/v1/batches", self._create_openai),
            web.post("/v1/messages/batches", self._create_anthropic),
            *(web.get(f"/v1/{api}batches", self._list) for api in ("", "messages/")),
            *(web.get(f"/v1/{api}batches/{{id}}", self._poll) for api in ("", "messages/")),
            web.get("/v1/messages/batches/{id}/results", self._results),
            web.delete("/v1/messages/batches/{id}", self._delete_job),
        ]

    def _store(self, name, content):
        file = f"file-{next(self._ids)}"
        self.files[file] = (name, content)
        return file

    def _file(self, file):
        if file not in self.files:
            raise Refusal("No such file", status=404)
        return self.files[file][1]

    def _job(self, request):
        job = self.jobs.get(request.match_info["id"])
        if job is None or job.deleted:
            raise Refusal("No such batch", status=404)
        return job

    async def _upload(self, request):
        form = await request.post()
        with form["file"].file as file:
            content = file.read()
        if form["purpose"] != "batch" or len(content) > 200_000_000:
            raise Refusal("A batch file needs purpose 'batch' and at most 200 MB")
        return web.json_response({"id": self._store(form["file"].filename, content)})

    async def _list_files(self, _):
        files = [{"id": file, "filename": name} for file, (name, _) in self.files.items()]
        return web.json_response({"data": files, "has_more": False})

    async def _download(self, request):
        return web.Response(body=self._file(request.match_info["id"]))

    async def _delete_file(self, request):
        self._file(file := request.match_info["id"])
        del self.files[file]
        return web.json_response({"id": file, "deleted": True})

    async def _create_openai(self, request):
        body = await request.json()
        lines = [json.loads(line) for line in self._file(body["input_file_id"]).splitlines()]
        if body["completion_window"] != "24h" or len({r["body"]["model"] for r in lines}) != 1:
            raise Refusal("A batch needs the 24h window and one model")
        if any((line["method"], line["url"]) != ("POST", body["endpoint"]) for line in lines):
            raise Refusal("Every line must be a POST to the batch's endpoint")
        rows = [(line["custom_id"], line["url"], line["body"]) for line in lines]
        return self._create(request, Job(f"batch_{next(self._ids)}", rows, {}, body), 50_000)

    async def _create_anthropic(self, request):
        requests = (await request.json())["requests"]
        rows = [(row["custom_id"], "/v1/messages", row["params"]) for row in requests]
        if not all(re.fullmatch(r"[\w-]{1,64}", name) for name, _, _ in rows):
            raise Refusal("custom_id must be 1 to 64 letters, digits, hyphens or underscores")
        job = Job(f"msgbatch_{next(self._ids)}", rows, request.headers)
        return self._create(request, job, 100_000)

    def _create(self, request, job, most):
        if not 0 < len(job.rows) <= most or len({row[0] for row in job.rows}) < len(job.rows):
            raise Refusal(f"A batch takes 1 to {most} requests, each with its own custom_id")
        self.jobs[job.id] = job
        if self.lose_receipts:
            self.lose_receipts -= 1
            request.transport.abort()
        return web.json_response(self._view(job))

    async def _list(self, request):
        jobs = [job for job in self.jobs.values() if job.anthropic == ("messages" in request.path)]
        views = [self._view(job) for job in reversed(jobs) if not job.deleted]
        for job in jobs:
            await self._advance(job)
        return web.json_response({"data": views, "has_more": False})

    async def _poll(self, request):
        await self._advance(job := self._job(request))
        return web.json_response(self._view(job))

    async def _advance(self, job):
        if job.state is None and not self.paused:
            await (self._run_anthropic(job) if job.anthropic else self._run_openai(job))

    async def _results(self, request):
        return web.Response(body=_lines(self._job(request).results))

    async def _delete_job(self, request):
        job = self._job(request)
        if job.state is None:
            raise Refusal("A batch cannot be deleted until it has ended")
        job.deleted = True
        return web.json_response({"id": job.id, "type": "message_batch_deleted"})

    async def _answers(self, job):
        for name, path, body in reversed(job.rows):
            if self.expire:
                self.expire -= 1
                yield name, None, None
            else:
                reply, result = await self._server.answer(path, body, job.headers, batch=True)
                yield name, reply.status, result

    async def _run_openai(self, job):
        if self.most_queued and len(job.rows) > self.most_queued:
            error = {"code": "token_limit_exceeded", "message": "Enqueued token limit reached"}
            job.state = {"status": "failed", "errors": {"data": [error]}}
            return
        state, files = {"status": "completed"}, {"output_file_id": [], "error_file_id": []}
        async for name, status, result in self._answers(job):
            line = {"response": {"status_code": status, "body": result}, "error": None}
            if status is None:
                state["status"] = ending = "cancelled" if self.cancel else "expired"
                line = {"response": None, "error": {"code": f"batch_{ending}", "message": ending}}
            kind = "output_file_id" if status == 200 else "error_file_id"
            files[kind].append({"custom_id": name} | line)
        stored = {kind: self._store(kind, _lines(lines)) for kind, lines in files.items() if lines}
        job.state = state | stored

    async def _run_anthropic(self, job):
        async for name, status, body in self._answers(job):
            unanswered = {"type": "canceled" if self.cancel else "expired"}
            outcomes = {None: unanswered, 200: {"type": "succeeded", "message": body}}
            result = outcomes.get(status, {"type": "errored", "error": body})
            job.results.append({"custom_id": name, "result": result})
        url = f"{self._server.url}/messages/batches/{job.id}/results"
        job.state = {"processing_status": "ended", "results_url": url}

    def _view(self, job):
        if not job.anthropic:
            view = {"id": job.id, "created_at": int(job.created), "status": "in_progress"}
            return view | job.request | (job.state or {})
        counts = dict.fromkeys(("canceled", "errored", "expired", "succeeded"), 0)
        for line in job.results:
            counts[line["result"]["type"]] += 1
        return {
            "id": job.id,
            "created_at": datetime.fromtimestamp(job.created, UTC).isoformat(),
            "processing_status": "in_progress",
            "request_counts": counts | {"processing": len(job.rows) - len(job.results)},
        } | (job.state or {})


def _lines(items):
    return "".join(json.dumps(item) + "\n" for item in items).encode()
