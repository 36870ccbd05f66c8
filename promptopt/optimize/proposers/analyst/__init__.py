"""Has a language model study the labeller's train errors and suggest a few edits."""

import logging
import re
from typing import Literal

from promptopt.models import Model, Usage
from promptopt.optimize.error_report import ErrorReport
from promptopt.optimize.proposers.analyst import agent, single, small
from promptopt.optimize.proposers.analyst.suggestions import EDITS
from promptopt.optimize.proposers.analyst.tools import DRAFT_ROWS
from promptopt.optimize.proposers.base import ProposerContext
from promptopt.optimize.record import Trial

__all__ = ["DRAFT_ROWS", "EDITS", "Mode", "estimate", "propose"]

log = logging.getLogger(__name__)

Mode = Literal["auto", "agent", "single"]

SMALL = 6e9
"""Parameters. A grammar keeps any model's answers well formed, so trying would not tell."""

_SIZE = re.compile(r"(?<![\w.])(?:e|(\d+)x)?(?:(\d+(?:\.\d+)?)b|(\d{2,4})m)(?![a-z])")


async def propose(model: Model, desk: ProposerContext, mode: Mode) -> list[Trial]:
    """Depends only on the desk and the model's answers, so a resumed run replays it."""
    if _is_agent(model, mode):
        if (trials := await agent.propose(model, desk)) is not None:
            return trials
        if mode == "agent":
            log.warning("The analyst could not work the tools, so it sits this round out.")
            return []
        log.warning("%s could not work the tools, so it is asked in one request.", model.name)
    trials = await (small if is_small(model.name) else single).propose(model, desk)
    if trials is None:
        log.warning("The analyst gave no usable answer, so it sits this round out.")
    return trials or []


def estimate(model: Model, report: ErrorReport, mode: Mode) -> Usage:
    """The analyst's own calls in a typical round. An agent's drafts add up to DRAFT_ROWS more."""
    way = agent if _is_agent(model, mode) else small if is_small(model.name) else single
    return model.estimate(way.typical(report), cached=False)


def is_small(name: str) -> bool:
    """By the size in its name. One that gives none is small if it runs through `local:`."""
    sizes = [
        int(experts or 1) * (float(billions) * 1e9 if billions else int(millions) * 1e6)
        for experts, billions, millions in _SIZE.findall(name.lower().replace("_", "-"))
    ]
    return max(sizes) < SMALL if sizes else name.startswith("local:")


def _is_agent(model: Model, mode: Mode) -> bool:
    return mode == "agent" or (mode == "auto" and not is_small(model.name))
