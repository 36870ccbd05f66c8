"""Fits a user's own prompt or guideline to the way that rows are sent and answers are read.

Each row goes in a message of its own, and the template asks for one JSON form. A slot for the text
or a second output format would contradict those, so they are taken out. Nothing else is changed.
"""

import logging
import re
from collections.abc import Collection, Iterable

from promptopt.data.text import words
from promptopt.kinds.stop_words import STOP_WORDS

log = logging.getLogger(__name__)

_ANSWER = "answer|reply|respond|return|output"
_VERBS = f"{_ANSWER}|print|give|provide|format|write|put|use"
_FORMAT = re.compile(
    r"\b(?:json|xml|yaml|csv|markdown)\b"
    rf"|\b(?:{_VERBS}|response)\b.*(?:\bformat\b|\b(?:one|single)[ -]word\b|\bnothing else\b"
    r"|\bcomma.separated\b|\bseparated by\b|\bone per line\b|</\w+>)"
    rf"|^\W*(?:please )?(?:{_ANSWER})\b.*\b(?:only|just|exactly)\b(?! (?:if|when)\b)"
    rf"|^\W*(?:please )?(?:only (?:{_ANSWER})|(?:{_ANSWER}) with)\b"
    r"|^\W*(?:output|response|answer) format\b"
    r"|\b(?:do not|don't|never) (?:explain|output anything|add anything)\b|\bno explanations?\b",
    re.IGNORECASE,
)
_FORMAT_WORDS = frozenset(
    words(
        f"{_VERBS} json xml yaml csv markdown object array list string key keys field fields valid "
        "response result results final label labels class category name word words single one "
        "nothing anything else other extra additional text comma commas separated line per new "
        "tags following follows below exactly exact only just please must should always never like "
        "example form structure schema explain explanation explanations reasoning either yes no "
        "true false don t add include inside using containing called named lowercase uppercase code"
    )
)
_QUOTED = re.compile(r"""\{.*\}|\[.*\]|<[^<>]*>|`[^`]*`|"[^"]{0,30}"|'[^' ]{0,30}'""")
_SENTENCE_END = re.compile(r"(?<=[^.\d][.!?])(?<!e\.g\.)(?<!i\.e\.)(?= +[^a-z ])")
_LAST_CLAUSE = re.compile(rf"(?:[,;] *(?:and |then )*| and (?:then )?)(?=(?:{_VERBS})\b)")
_SAMPLE = re.compile(r"\s*(?:```|[{}\[\]]|</?\w+>|\"\w+\"\s*:)")
_SLOT_NAMES = ("text", "input", "post", "tweet", "sentence", "document", "content", "query")
_LONGEST_SENTENCE = 2000
"""A longer sentence is left as it is, since the search for a format is quadratic."""


def fitted(text: str, name: str, labels: Iterable[str], columns: Collection[str]) -> str:
    """The text without its slots and output format. Logs what it took out, or could not."""
    plain = _FORMAT_WORDS | STOP_WORDS | {word for label in labels for word in words(label)}
    slot = _slot(columns)
    kept: list[str] = []
    after_format = after_slot = fenced = False
    for number, line in enumerate(text.splitlines(), start=1):
        rest, where = line, f"{name}:{number}"
        if after_format and (fenced or (_SAMPLE.match(line) and not slot.search(line))):
            fenced ^= line.count("```") % 2 == 1
            continue
        if slot.search(line):
            rest = "" if len(words(slot.sub("", line))) <= 3 else slot.sub("the text", line)
            log.info("%s: took out the slot for the text, which is sent after the prompt.", where)
            after_format, after_slot = False, True
        elif (
            after_slot
            and re.fullmatch(r"\s*\w+:\s*", line)
            and text.rstrip().endswith(line.strip())
        ):
            continue  # A closing "Answer:", which cues a model that completes text.
        elif line.strip():
            rest = "".join(_without_format(s, where, plain) for s in _SENTENCE_END.split(line))
            after_format = rest != line
        if rest == line or words(rest):
            kept.append(rest if rest == line else rest.strip())
    return "\n".join(kept)


def _slot(columns: Collection[str]) -> re.Pattern[str]:
    """As Python, Jinja and shell templates write it, with any quotes or tags around it."""
    names = "|".join(map(re.escape, (*_SLOT_NAMES, *columns)))
    return re.compile(
        rf"""(?:<\w+>)?["'`]{{0,3}}\$?\{{\{{? *(?:{names}) *\}}\}}?["'`]{{0,3}}(?:</\w+>)?""",
        re.IGNORECASE,
    )


def _without_format(sentence: str, where: str, plain: frozenset[str]) -> str:
    """Takes out the sentence, or its last clause, only if that says nothing about the task."""
    if len(sentence) > _LONGEST_SENTENCE or not _FORMAT.search(sentence):
        return sentence
    for start, end in [(0, 0), *(clause.span() for clause in _LAST_CLAUSE.finditer(sentence))]:
        part = sentence[end:]
        if _FORMAT.search(part) and plain.issuperset(words(_QUOTED.sub(" ", part))):
            log.warning(
                "%s states an output format: %r. That is left out, so that the model is asked for "
                "promptopt's JSON alone.",
                where,
                part.strip(),
            )
            return sentence[:start] + "." * (start > 0)
    log.warning(
        "%s may state an output format: %r. It says more than that, so it is kept. Answers are "
        "held to promptopt's JSON regardless, so reword it if the two conflict.",
        where,
        sentence.strip(),
    )
    return sentence
