"""The tables that `eval` shows for a route: what the arbiter changed, and who made each error."""

from collections import Counter
from collections.abc import Sequence

from promptopt.data.rows import Row
from promptopt.kinds.base import Kind, Prediction
from promptopt.stages.base import Findings
from promptopt.stages.languages import language_of


def route_findings(
    kind: Kind,
    rows: Sequence[Row],
    firsts: Sequence[Prediction],
    finals: Sequence[Prediction],
    sent: Sequence[bool],
    column: str | None,
) -> Findings:
    tallies: dict[str, Counter[str]] = {}
    errors: Counter[tuple[str, str, str]] = Counter()
    for row, first, final, delegated in zip(rows, firsts, finals, sent, strict=True):
        overturned = final.value not in (None, first.value)
        tallies.setdefault(language_of(row, column) or "all", Counter()).update(
            rows=1,
            delegated=delegated,
            overturned=overturned,
            fixed=overturned and final.value == row.gold,
            broken=overturned and first.value == row.gold,
        )
        if final.value != row.gold:
            how = "decided alone" if not delegated else "overturned" if overturned else "upheld"
            if final.value is None:
                errors[final.stage, "failed", ""] += 1
            else:
                errors[final.stage, how, kind.mistakes(row, final.value)[0].category] += 1
    return {
        "routing": [
            {"language": language, **{name: int(count) for name, count in tally.items()}}
            for language, tally in sorted(tallies.items())
        ],
        "errors by stage": [
            {"stage": stage, "how": how, "error": category, "rows": count}
            for (stage, how, category), count in sorted(errors.items())
        ],
    }
