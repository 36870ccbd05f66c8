"""The type of each result that the Python API returns and `--json` prints.

They are plain dicts. Every layer builds some of them, so this module imports nothing of ours.
"""

from typing import Any, Literal, NotRequired, TypedDict

type Interval = tuple[float, float]
"""The two ends of a 95% confidence interval."""
type Metrics = dict[str, float]


# What models were used for


class UsageTotals(TypedDict):
    """Calls, tokens and dollars. `cost` is None if any call's price is unknown."""

    calls: int
    input_tokens: int
    cached_tokens: int
    output_tokens: int
    reasoning_tokens: int
    cost: float | None


class StageUsage(UsageTotals):
    """What one stage used of one model."""

    model: str
    stage: str


class UsageReport(TypedDict):
    """The keys of every result for which a model may have been asked."""

    usage: UsageTotals
    breakdown: list[StageUsage]
    dropped_parameters: dict[str, list[str]]
    """The request parameters that servers rejected, by model."""


class DictionaryInfo(TypedDict):
    """The hash and size of a link task's dictionary."""

    sha256: str
    release: str
    terms: int
    names: int


# Scores


class ColumnScores(TypedDict):
    """The metrics for each value of one column."""

    column: str
    groups: dict[str, Metrics]
    mean: Metrics
    intervals: dict[str, dict[str, Interval]]


class BriefScores(TypedDict):
    """The objective with its interval, and every official metric."""

    objective: str
    score: float
    interval: Interval
    metrics: Metrics
    rows: int
    failed: int


class Scores(BriefScores):
    """The result of `score`."""

    intervals: dict[str, Interval]
    by_label: dict[str, Metrics]
    dropped: int
    """Parts of answers that were thrown away, such as quotes absent from the text."""
    by_column: NotRequired[ColumnScores]


class EvalResult(Scores, UsageReport):
    """The result of `eval` on a task. `version` is None for an edited working copy."""

    task: str
    version: int | None
    split: str
    looks: int
    """How many prompts this split has scored in this workspace."""
    findings: dict[str, list[dict[str, Any]]]
    """Tables by title, about how the stages did."""
    model: str | None


class VariantScores(BriefScores):
    """One way of using a pipeline's stages."""

    name: str
    dropped: int
    by_column: NotRequired[ColumnScores]
    llm_share: float
    estimate: UsageTotals
    """What it would use alone, with nothing cached."""


class AblateResult(UsageReport):
    """The result of `ablate`."""

    task: str
    version: int | None
    split: str
    rows: int
    variants: list[VariantScores]
    model: str | None


class ComparedSide(TypedDict):
    """One of the two versions or models in a comparison."""

    version: int | None
    model: str
    score: float
    interval: Interval
    metrics: Metrics
    failed: int
    cost_per_1000: float | None
    """Estimated dollars to label 1,000 rows like these. None if the model has no known price."""
    tokens_per_row: int


class CompareResult(UsageReport):
    """The result of `compare`. The gain is b's score less a's."""

    task: str
    split: str
    objective: str
    rows: int
    a: ComparedSide
    b: ComparedSide
    gain: float
    gain_interval: Interval
    better: Literal["a", "b"] | None
    fixed: int
    broken: int


# Making and training a task


class SplitInfo(TypedDict):
    """The size and source of one split. `positives` is None if it is unlabelled."""

    rows: int
    positives: int | None
    source: str


class PreviewRow(TypedDict):
    """A train row as `init` understood it. Spans are marked in `text`, and leave `label` empty."""

    where: str
    text: str
    label: str


class PoolInfo(TypedDict):
    """The rows of the train file that have no gold, and the file that they were copied to."""

    rows: int
    file: str


class CrossValidation(TypedDict):
    """Roughly what a few labelled rows can show."""

    rows: int
    positives: int
    margin: float
    """Half the width of the 95% interval of a score near 0.8."""
    least_gain: float
    """The smallest gain that would be shown four times in five."""


class InitResult(TypedDict):
    """The result of `init`: what it found in the data, and what it wrote."""

    task: str
    version: int
    agents_guide: str | None
    kind: str
    labels: list[str]
    fields: dict[str, str]
    """Of a record: what each field holds, in words."""
    positive: str | None
    model: str
    objective: str | None
    style: str
    dictionary: DictionaryInfo | None
    columns: dict[str, str | list[str]]
    splits: dict[str, SplitInfo]
    pool: PoolInfo | None
    cross_validation: CrossValidation | None
    near_duplicates: int
    shared: dict[str, int]
    """For each pair of splits, how many rows of the first are in the second too."""
    withheld: int
    preview: list[PreviewRow]
    unused_columns: list[str]
    notes: list[str]
    """What reading left out or converted, with counts."""
    has_prompts: bool
    needs_training: bool


class TrainResult(UsageReport):
    """The result of `train`. What `stages` holds depends on each stage's type."""

    task: str
    version: int
    model: str | None
    final: bool
    stages: dict[str, dict[str, Any]]
    extra: dict[str, Any] | None
    dev: Scores | None


class FreezeResult(TypedDict):
    """The result of `freeze`, with how much of train the file holds."""

    task: str
    version: int
    model: str | None
    output: str
    sha256: str
    train_rows: int
    train_phrases: int


class ExportResult(TypedDict):
    """The result of `export`, with how much of train the file holds."""

    task: str
    version: int
    model: str
    format: str
    output: str
    train_rows: int
    train_phrases: int


class ReportResult(TypedDict):
    """The result of `report`. `rows` counts, by split, the rows whose text the page shows."""

    task: str
    version: int
    output: str
    corpus_text: bool
    rows: dict[str, int]
    missing: list[str]


# Looking at rows


class ShownRow(TypedDict):
    """A train row: the hash of its text, an excerpt, and its gold as an example states it."""

    row: str
    text: str
    gold: Any


class WrongRow(ShownRow):
    """A train row that the model got wrong."""

    predicted: Any
    error: str | None
    mistakes: list[dict[str, Any]]
    feedback: NotRequired[str]


class ErrorsResult(UsageReport):
    """The result of `errors`."""

    task: str
    stage: str
    objective: str
    score: float
    rows: int
    wrong: int
    counts: dict[str, int]
    patterns: list[dict[str, Any]]
    habits: dict[str, list[dict[str, Any]]]
    errors: list[WrongRow]
    matching: int
    page: int
    pages: int


class PhraseMatch(ShownRow):
    """A train row that holds a phrase, and how its gold labels that phrase."""

    treatment: str


class SearchResult(TypedDict):
    """The result of `errors --search`."""

    task: str
    stage: str
    phrase: str
    rows: int
    treatments: dict[str, int]
    page: int
    pages: int
    matches: list[PhraseMatch]


class AuditSign(TypedDict):
    """One reason to doubt a row's gold, with the places of rows to compare it with."""

    check: str
    why: str
    compare: list[str]


class SuspectRow(ShownRow):
    """A train row whose gold may be wrong."""

    where: str
    signs: list[AuditSign]


class AuditResult(TypedDict):
    """The result of `audit`. The optional keys come with `--ask`."""

    task: str
    rows: int
    flagged: int
    counts: dict[str, int]
    suspects: list[SuspectRow]
    asked: NotRequired[int]
    usage: NotRequired[UsageTotals]
    breakdown: NotRequired[list[StageUsage]]
    dropped_parameters: NotRequired[dict[str, list[str]]]


class HeldOutMatch(TypedDict):
    """A phrase at `where` that matches the dev or test row at `row`."""

    phrase: str
    split: str
    how: str
    row: str
    where: str


class CheckResult(TypedDict):
    """The result of `check`."""

    matches: list[HeldOutMatch]
    shared: dict[str, int]


# History


class RecordedScore(BriefScores):
    """A score that is stored with a version. `data` is a hash of the rows and their gold."""

    split: str
    model: str
    data: str


class VersionInfo(TypedDict):
    """One version. `dev` and `test` are its scores with the model and objective used last."""

    version: int
    proposer: str
    gate: str
    reason: str
    analyst: str | None
    gain: Interval | None
    dev_looks: int | None
    run: str | None
    hash: str
    created: str
    model: str | None
    dev: float | None
    test: float | None
    scores: list[RecordedScore]
    older_gold: bool
    """Whether a merge has changed the gold since one of its scores was made."""


class LogResult(TypedDict):
    """The result of `log`, with the oldest version first."""

    task: str
    versions: list[VersionInfo]


class ItemInfo(TypedDict):
    """An item of a prompt program. It has one of `text`, `row` and `nearest`."""

    section: str
    group: str
    id: str
    text: NotRequired[str]
    answer: NotRequired[Any]
    row: NotRequired[str]
    nearest: NotRequired[int]
    locked: NotRequired[bool]


class StageItem(ItemInfo):
    """An item, and the stage whose prompt holds it."""

    stage: str


class _Contents(TypedDict):
    """The items and files of a version or of the working copy."""

    task: str
    items: list[StageItem]
    files: dict[str, str]


class ShownVersion(_Contents, VersionInfo):
    """The result of `show` for a version, or for a working copy that equals the latest one."""


class ShownWorkingCopy(_Contents):
    """The result of `show` for an edited working copy."""

    version: None


class MessagesResult(TypedDict):
    """The result of `show --messages`. Each message has a `role` and a `content`."""

    messages: list[dict[str, str]]
    later_windows: list[list[dict[str, str]]]
    schema: dict[str, Any]


class ItemChange(TypedDict):
    """An item that was added, rewritten, moved or removed."""

    stage: str
    id: str
    action: str
    before: ItemInfo | None
    after: ItemInfo | None


class Changes(TypedDict):
    """The changed items, a patch for each other changed file, and all of it as one diff."""

    items: list[ItemChange]
    files: dict[str, str]
    unified: str


class ScoreChange(TypedDict):
    """Two versions' scores with the same objective, model and data."""

    before: float
    after: float
    objective: str
    model: str
    data: str


class ChangedRow(TypedDict):
    """A dev row that one of two versions gets right."""

    number: int
    where: str
    text: str
    gold: Any


_VersionPair = TypedDict("_VersionPair", {"from": int, "to": int})


class DiffResult(_VersionPair, Changes):
    """The result of `diff`. `fixed` and `broken` number dev rows from 1; `--rows` adds `rows`."""

    task: str
    dev: ScoreChange | None
    test: ScoreChange | None
    fixed: list[int] | None
    broken: list[int] | None
    rows: NotRequired[dict[str, list[ChangedRow]]]


class BlamedItem(StageItem):
    """An item, and the first version that held it as it now stands."""

    version: int
    proposer: str
    reason: str


class BlameResult(TypedDict):
    """The result of `blame`."""

    task: str
    items: list[BlamedItem]


class RestoreResult(TypedDict):
    """The result of `restore`. `saved` is the folder that holds any uncommitted edits."""

    version: int
    restored: int
    saved: str | None


# Labelling


class FrozenInfo(TypedDict):
    """One frozen task. `model` labels now, and `frozen_model` is the one it was scored with."""

    task: str
    version: int
    prompt_sha256: str
    model: str | None
    frozen_model: str | None


class ChainInfo(TypedDict, total=False):
    """What labels: the keys of `FrozenInfo` for one frozen task, or `tasks` for several."""

    task: str
    version: int
    prompt_sha256: str
    model: str | None
    frozen_model: str | None
    tasks: list[FrozenInfo]
    span_types: list[str]
    dictionary: DictionaryInfo


class FrozenEvalResult(ChainInfo, Scores, UsageReport):
    """The result of `eval --gold`. `errors` counts failed rows by their commonest causes."""

    errors: dict[str, int]
    findings: dict[str, list[dict[str, Any]]]


class LabelResult(UsageReport):
    """The result of `label`. `usage` is of this call, and `total_usage` of the whole job."""

    rows: int
    failed: int
    empty: int
    dropped: int
    """Items of answers that could not be used, such as a quote that is not in its text."""
    errors: dict[str, int]
    first_failed: dict[str, str] | None
    """For each cause in `errors`, the file and line of its first row."""
    model: str | None
    dictionary: DictionaryInfo | None
    output: str
    side_file: str
    total_usage: UsageTotals


class LabelEstimate(TypedDict):
    """The result of `label --dry-run`. `estimate` covers the rows not yet `labelled`."""

    dry_run: Literal[True]
    rows: int
    labelled: int
    llm_rows: int
    model: str | None
    usage: UsageTotals
    estimate: UsageTotals
    breakdown: list[StageUsage]


class TermCount(TypedDict):
    """How many distinct posts have an event with this term."""

    id: str | None
    term: str
    posts: int


class PostCounts(TypedDict):
    """Distinct posts by outcome and by term."""

    labelled: int
    failed: int
    with_events: int
    terms: list[TermCount]


class GroupCounts(PostCounts):
    """The counts for the posts that have these `values` in the `--by` columns."""

    values: dict[str, str]


class SummarizeResult(PostCounts):
    """The result of `summarize`. `table` holds the same counts as flat rows."""

    dictionary: DictionaryInfo | None
    rows: int
    distinct: list[str]
    level: str
    by: list[str]
    groups: list[GroupCounts]
    table: list[dict[str, Any]]


# Improving a prompt


class SplitChange(TypedDict):
    """One split's score for the first and the last version. Both are None if it has no gold."""

    before: float | None
    after: float | None
    gain_interval: NotRequired[Interval]
    interval: NotRequired[Interval]
    metrics: NotRequired[Metrics]
    rows: NotRequired[int]
    failed: NotRequired[int]


class Tried(TypedDict):
    """A candidate that was scored: what it gained over its parent, and what it costs to use."""

    name: str
    parent: int | None
    version: int | None
    gain: float
    gain_interval: Interval | None
    rows: int
    cost_per_1000: float | None
    tokens_per_row: int | None


class Constant(TypedDict):
    """One answer that scores about as well as the labeller when it is given to every row."""

    answer: str | None
    score: float


class RunEstimate(TypedDict):
    """What `--dry-run` gives: the most that a run would use, the least, and its caps."""

    dry_run: bool
    estimate: UsageTotals
    least: UsageTotals
    max_calls: NotRequired[int]
    max_cost: NotRequired[float]


class OptimizeResult(UsageReport):
    """A finished run."""

    task: str
    run: str
    first_version: int
    version: int
    objective: str
    model: str
    dev: SplitChange
    test: SplitChange
    cv: SplitChange | None
    """Over dev and train, if the task cross-validates and the budget allowed it."""
    gain_shown: bool
    """Whether the 95% interval of the gain on test lies above zero."""
    test_rows_needed: int | None
    """If test gained but not beyond chance, about how many rows would show a gain that size."""
    no_better_than: Constant | None
    tried: list[Tried]
    cost_per_1000: float | None
    """Dollars to label 1,000 rows with the last version, if the price is known."""
    looks: dict[str, int]
    rounds: int
    candidates: dict[str, int]
    stopped: str | None
    run_usage: UsageTotals


class SubmitResult(TypedDict):
    """The verdict on hand edits. `dev` has the scores before and after, if they were measured."""

    accepted: bool
    reason: str
    version: int | None
    dev: SplitChange | None
    usage: UsageTotals


# Checking labels, and estimating how common they are


class ReviewResult(TypedDict):
    """The result of `review`."""

    task: str
    purpose: Literal["hard", "random", "doubted"]
    """`hard` rows of a labelled file, a `random` sample of one, or `doubted` train rows."""
    rows: int
    reasons: dict[str, int]
    """How many rows were chosen for each."""
    output: str | None
    """None if there was no row to list."""
    answers: dict[str, str]
    """The columns to fill in, each with what to write there."""
    interface: str | None
    """For Label Studio, the file that holds the project's labelling set-up."""


class SkippedRow(TypedDict):
    """A row of a sheet that was not used, and why."""

    where: str
    reason: str


class CorrectedRow(TypedDict):
    """A row whose gold a merge changed."""

    where: str
    split: str
    before: str
    after: str


class MergeResult(TypedDict):
    """The result of `merge`."""

    task: str
    sheet: str
    undone: bool
    """Whether this merge was taken back, so that the counts are of what was removed."""
    added: int
    changed: int
    unchanged: int
    """Answers that agree with the gold that the task has."""
    skipped: int
    into: str
    """The split that new rows joined."""
    corrections: list[CorrectedRow]
    skipped_rows: list[SkippedRow]
    older_scores: int
    """Scores on record that were made on other gold than the task now has."""


class Estimate(TypedDict):
    """How common one label is."""

    label: str
    count: int
    """The rows to which the labeller gave this label."""
    raw: float | None
    """That count, as a share of the rows that did not fail."""
    share: float | None
    """Corrected. None where the error rates cannot give one."""
    interval: Interval
    more_rows: int | None
    """How many more checked rows would halve the interval. None in a group, or if none would."""


class Estimates(TypedDict):
    """Every label's estimate for a set of rows, of which `checked` were checked."""

    rows: int
    failed: int
    checked: int
    method: Literal["sample", "error rates"]
    estimates: list[Estimate]


class GroupEstimates(Estimates):
    """The estimates for the rows that have these values."""

    values: dict[str, str]


class PrevalenceResult(Estimates):
    """The result of `prevalence`. Its own estimates are for the whole file."""

    task: str
    labelled: str
    version: int | None
    """The version that labelled the rows, where that is known."""
    basis: str
    """Where the truth came from: `checked`, or the split whose error rates were used."""
    basis_rows: int
    by: dict[str, str]
    """Each column, with the period that its dates were cut to, if any."""
    groups: list[GroupEstimates]
    assumptions: list[str]
    usage: UsageTotals
