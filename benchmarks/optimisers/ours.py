"""promptopt's runs."""

import asyncio
from typing import Any

from benchmarks.optimisers.job import Job, Outcome, Point
from benchmarks.optimisers.proxy import Proxy
from benchmarks.optimisers.start import aim, model_name, new_task, open_session
from promptopt.data.rows import Value
from promptopt.history.version import Version
from promptopt.models import Budget, Models
from promptopt.session import Session
from promptopt.stages.base import PredictContext


def run(job: Job, proxy: Proxy) -> Outcome:
    task, moments = new_task(job), [proxy.tally("search")]

    def note(_: Any) -> bool:
        moments.append(proxy.tally("search"))
        return True

    limits = dict(job.budget)
    early = limits.pop("early")
    result = task.optimize(
        seed=job.seed,
        only="analyst" if job.method == "promptopt-no-miner" else None,
        review=note,
        **limits,
    )
    session = open_session(task)
    versions = [v for v in session.history.versions if v.number >= result["first_version"]]
    *earlier, last = zip(moments, versions, strict=True)
    points = []
    for number, (spent, version) in enumerate([*earlier[:early], last]):
        aim(proxy.url(f"test-{number}"))
        points.append(Point(spent, asyncio.run(_label_test(job, session, version))))
    notes = {key: result[key] for key in ("rounds", "candidates", "stopped")}
    notes |= {"dev": result["dev"]["after"], "calls_by_own_count": result["run_usage"]["calls"]}
    return Outcome(points, notes | {"versions": len(versions)})


async def _label_test(job: Job, session: Session, version: Version) -> list[Value | None]:
    """With a cache of its own, so that the proxy sees what labelling a row takes."""
    pipeline = session.pipeline(session.history.snapshot(version))
    cache = session.workspace.runs / f"test-{version.name}.sqlite"
    async with Models(cache, session.spec.model_settings, Budget()) as models:
        context = PredictContext(models, model_name(job))
        return [p.value for p in await pipeline.predict(job.corpus.splits["test"], context)]
