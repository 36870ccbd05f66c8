"""A route's dev score against the share of rows that its arbiter gets."""

from collections.abc import Iterator
from typing import Any

from promptopt.report.html.passes import Pass, Split
from promptopt.stages.compose.route import RouteFit, RouteSpec, in_unknown_language
from promptopt.task.spec import TaskSpec


def cascades(spec: TaskSpec, dev: Split | None, made: Pass | None) -> Iterator[dict[str, Any]]:
    kind = spec.build()
    for route, _, _ in spec.pipeline.walk(kind, []):
        if not isinstance(route, RouteSpec):
            continue
        record = spec.fitted.get(route.name)
        fit = record.read(RouteFit, route.name) if record else None
        if fit and fit.settings != route.training:
            fit = None
        used = None
        if fit and dev and made and route is spec.pipeline:
            arbiters = {node.spec.name for node in route.arbiter.walk(kind, [])}
            # As in the curve, rows in a language that train lacks are outside the share.
            sent = sum(
                said.stage in arbiters and not in_unknown_language(fit, row)
                for row, said in zip(dev.rows, made.said, strict=True)
            )
            used = {"share": sent / len(dev.rows), "score": made.score.score}
        yield {
            "name": route.name,
            "send": route.send,
            "objective": spec.objective or kind.default_metric,
            "curve": fit and [point.model_dump(exclude={"below"}) for point in fit.curve],
            "used": used,
        }
