"""What the commands do, as Python. Each result is the object that `--json` prints."""

import re
from collections.abc import Coroutine, Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from promptopt import results
from promptopt.data.data_file import PerFile, data_file, data_files
from promptopt.errors import InputError
from promptopt.history import compare
from promptopt.history.version import Version
from promptopt.history.versions import History
from promptopt.optimize.options import RunOptions
from promptopt.results import OptimizeResult, RunEstimate, SubmitResult
from promptopt.task.merges import Merges
from promptopt.task.options import Source, TaskOptions
from promptopt.task.workspace import Workspace
from promptopt.training.options import TrainOptions
from promptopt.util.arguments import Objective, by_column, keywords_of, several

if TYPE_CHECKING:
    from promptopt.session import Session

type VersionName = str | int
"""Such as "v3" or 3, or the start of a hash."""
type Exclude = Mapping[str, Sequence[str]]


@keywords_of(TaskOptions)
def init(name: str, options: TaskOptions) -> Task:
    """Makes a task from labelled rows, commits its first version, and opens it.

        task = promptopt.init("ade", train="posts.csv", model="openai:gpt-6-luna")

    The keywords are the options of `promptopt init`, and the `workspace` folder. `train`, `dev`
    and `test` also take a list of dicts, a pandas frame or a `datasets.Dataset`, which is saved
    in `tasks/NAME.rows`, out of Git's sight.
    """
    from promptopt.commands.init import init as create

    _choose(options.model, *_models_in(options.settings))
    inferred = create(name, replace(options, objective=_objective(options.objective)))
    task = Task(name, options.workspace)
    task.inferred = inferred
    return task


def score(
    gold: Source,
    predictions: Source,
    *,
    labels: Sequence[str | int] = (),
    positive: str | int | None = None,
    terms: str | Path | None = None,
    level: str | None = None,
    span_types: Sequence[str] = (),
    by: str | None = None,
    objective: Objective = None,
    exclude: Exclude | None = None,
    columns: Mapping[str, str | Sequence[str] | None] | None = None,
    input_format: PerFile = None,
    encoding: PerFile = None,
) -> results.Scores:
    """The official metrics for any predictions. Each side is a file, or rows in memory.

        promptopt.score(test, labeller.label(test))["metrics"]

    `columns` names those of the gold that cannot be inferred, by role: `{"label": "verdict"}`.
    `input_format` and `encoding` hold for every file, or by file: `{"gold": "cp1252"}`.
    """
    from promptopt.data.columns import Columns
    from promptopt.data.in_memory import source_of
    from promptopt.scoring.prediction_files import score_file

    sources = {
        "gold": source_of(gold),
        "predictions": source_of(predictions),
        "terms": terms or None,
    }
    files = data_files(sources, input_format, encoding)
    return score_file(
        files["gold"],
        files["predictions"],
        columns=Columns.model_validate({**(columns or {}), "label": None}),
        label_columns=several((columns or {}).get("label") or ()),
        labels=several(labels),
        positive=None if positive is None else str(positive),
        objective=_objective(objective),
        exclude=by_column(exclude),
        terms=files.get("terms"),
        level=level,
        span_types=several(span_types),
    ).summary(by)


class Task:
    """Opens a task in the `workspace` folder, or the nearest one above it that has the task.

    Each method does what the command of its name does, and returns what `--json` prints. A
    `version` is such as "v3" or 3. Naming a model is consent to send it the task's text, and is
    remembered on this machine.
    """

    # Methods import what they need, so that reading history is quick.

    def __init__(self, name: str, workspace: str | Path = ".") -> None:
        self.name = name
        self.workspace = Workspace.holding(name, Path(workspace).expanduser())
        self.inferred = cast(results.InitResult, {})
        """What `init` found in the data, on the object that it returns. Otherwise it is empty."""

    def __repr__(self) -> str:
        return f"Task({self.name!r}, {str(self.workspace.root)!r})"

    @keywords_of(TrainOptions)
    def train(self, options: TrainOptions) -> results.TrainResult:
        """Fits the trainable stages, and commits them as one version."""
        from promptopt.commands.train import train

        _choose(options.model, options.translator, *_models_in(options.settings))
        with self.workspace.lock(self.name):
            return _wait(train(self._session(options.model), options))

    @keywords_of(RunOptions)
    def optimize(self, options: RunOptions) -> OptimizeResult | RunEstimate:
        """Commits each change that holds up, then scores test. Call again to resume.

        `review` is shown each edit that has won, and says whether to commit it.
        """
        from promptopt.optimize.start import Launch

        settings = options.model, options.objective, options.exclude
        if options.dry_run:
            return _wait(Launch(self._session(*settings), options).dry_run())
        _choose(options.model, options.analyst)
        with self.workspace.lock(self.name):
            return _wait(Launch(self._session(*settings), options).run())

    def evaluate(
        self,
        version: VersionName | None = None,
        *,
        split: str = "dev",
        model: str | None = None,
        objective: Objective = None,
        exclude: Exclude | None = None,
        limit: int | None = None,
        by: str | None = None,
        pack: int = 1,
        check_cache: bool = False,
    ) -> results.EvalResult:
        """Scores a version, or else the working copy.

        With `check_cache`, a server must repeat a few cached answers before the rest are used.
        """
        from promptopt.commands.evaluate import evaluate
        from promptopt.labelling.options import LabelOptions

        pack = LabelOptions(pack=pack).pack
        _choose(model)
        session = self._session(model, objective, exclude)
        named = _named(session.history, version)
        return _wait(evaluate(session, named, split, limit, by, pack, check_cache=check_cache))

    def ablate(
        self,
        version: VersionName | None = None,
        *,
        split: str = "dev",
        model: str | None = None,
        limit: int | None = None,
        by: str | None = None,
    ) -> results.AblateResult:
        """Scores the pipeline beside the other ways of using its parts."""
        from promptopt.commands.ablate import ablate

        _choose(model)
        session = self._session(model)
        return _wait(ablate(session, _named(session.history, version), split, limit, by))

    def errors(
        self,
        *,
        model: str | None = None,
        stage: str | None = None,
        rows: int = RunOptions.train_rows,
        category: str = "",
        label: str = "",
        page: int = 1,
        limit: int = 40,
        seed: int = 0,
    ) -> results.ErrorsResult:
        """The model's mistakes on a sample of train."""
        from promptopt.commands.evaluate import Listing, errors

        _choose(model)
        listing = Listing(category, label, page, limit)
        return _wait(errors(self._session(model), stage, rows, seed, listing))

    def search(
        self, phrase: str, *, stage: str | None = None, page: int = 1, limit: int = 40
    ) -> results.SearchResult:
        """How train labels a phrase."""
        from promptopt.commands.evaluate import search

        return search(self._session(), stage, phrase, page, limit)

    def audit(
        self, *, ask: int = 0, model: str | None = None, limit: int = 40
    ) -> results.AuditResult:
        """Train rows whose gold is in doubt. The model is asked about `ask` rows."""
        from promptopt.commands.audit import audit

        _choose(model)
        return _wait(audit(self._session(model), limit, ask))

    def compare(
        self,
        a: VersionName,
        b: VersionName,
        *,
        split: str = "dev",
        model: str | None = None,
        objective: Objective = None,
        exclude: Exclude | None = None,
    ) -> results.CompareResult:
        """Each side is `vN`, `working`, `PROVIDER:MODEL` or `vN@PROVIDER:MODEL`."""
        from promptopt.commands.compare import Side, score_both

        sides = [Side.named(f"v{side}" if isinstance(side, int) else side) for side in (a, b)]
        _choose(model, *(side.model for side in sides))
        return _wait(score_both(self._session(model, objective, exclude), sides, split))

    def submit(self, why: str, *, model: str | None = None, force: bool = False) -> SubmitResult:
        """Commits the working copy if it passes the checks and gains more than luck would."""
        from promptopt.commands.submit import submit

        _choose(model)
        with self.workspace.lock(self.name):
            return _wait(submit(self._session(model), why, force=force))

    def check(
        self, file: str | Path | None = None, *, encoding: str | None = None
    ) -> results.CheckResult:
        """Dev and test text in the working copy, or in any text file."""
        session = self._session()
        if file:
            text = data_file(file, None, encoding).read_text()
            matches = session.checks.file_matches(text, str(file))
        else:
            matches = session.checks.contamination(session.working)
        listed = [cast(results.HeldOutMatch, asdict(match)) for match in matches]
        return {"matches": listed, "shared": session.dataset.shared_rows()}

    def log(self) -> results.LogResult:
        """Every version, with its scores and origin."""
        older = self._older_scores()
        versions = [compare.summary(version, older) for version in self._history().versions]
        return {"task": self.name, "versions": versions}

    def show(
        self, version: VersionName | None = None
    ) -> results.ShownVersion | results.ShownWorkingCopy:
        """The items and files of a version, or else of the working copy."""
        history = self._history()
        found = _named(history, version)
        snapshot = history.snapshot(found) if found else self.workspace.working_copy(self.name)
        found = found or next((v for v in history.versions[-1:] if v.hash == snapshot.hash), None)
        items, files = compare.items(snapshot), dict(snapshot.files)
        if found is None:
            return {"task": self.name, "version": None, "items": items, "files": files}
        about = compare.summary(found, self._older_scores())
        return {"task": self.name, **about, "items": items, "files": files}

    def messages(
        self,
        version: VersionName | None = None,
        *,
        text: str | None = None,
        stage: str | None = None,
    ) -> results.MessagesResult:
        """Exactly what a prompt stage sends for this text, or for a placeholder."""
        session = self._session()
        found = _named(session.history, version)
        snapshot = session.history.snapshot(found) if found else session.working
        pipeline = session.pipeline_without_data(snapshot)
        prompt = pipeline.prompt(stage)
        first_name, *others = (f"<{name}>" for name in prompt.prompt.inputs or ["text"])
        context = {name: f"<{name}>" for name in prompt.spec.context}
        row = prompt.prompt.row_of([text or first_name, *others], context)
        seen = {
            name: rows
            for name, _, rows in pipeline.spec.pipeline.rows_by_stage(pipeline.kind, [row])
        }
        first, *later = (
            [m._asdict() for m in r.messages] for r in prompt.requests(seen[prompt.name] or [row])
        )
        return {"messages": first, "later_windows": later, "schema": dict(prompt.kind.schema)}

    def diff(
        self, old: VersionName | None = None, new: VersionName | None = None, *, rows: bool = False
    ) -> results.DiffResult:
        """By default, the latest version against the one before it. `rows` adds dev text."""
        history = self._history()
        after = _found(history, new)
        earlier = [version for version in history.versions if version.number < after.number]
        before = _named(history, old) or next(reversed(earlier), after)
        result = compare.diff(history, before, after)
        if rows:
            from promptopt.commands.compare import changed_rows

            result["rows"] = changed_rows(self._session(), result)
        return result

    def blame(self, version: VersionName | None = None) -> results.BlameResult:
        """The version that brought each item."""
        history = self._history()
        return {"task": self.name, "items": compare.blame(history, _found(history, version))}

    def restore(self, version: VersionName | None = None) -> results.RestoreResult:
        """Brings an earlier version back, as a new one."""
        from promptopt.commands.restore import restore

        with self.workspace.lock(self.name):
            history = self._history()
            return restore(history, _found(history, version))

    def freeze(
        self, output: str | Path, version: VersionName | None = None
    ) -> results.FreezeResult:
        """Writes a version, by default the latest, as a file for `promptopt.load`."""
        from promptopt.commands.freeze import freeze

        return freeze(self._session(), _name(version), Path(output).expanduser())

    def export(
        self,
        output: str | Path,
        version: VersionName | None = None,
        *,
        format: str | None = None,
        model: str | None = None,
        overwrite: bool = False,
    ) -> results.ExportResult:
        """Writes a version as `messages`, `python` or `markdown`, by default as the name ends."""
        from promptopt.commands.export import export

        path = Path(output).expanduser()
        return export(self._session(model), _name(version), path, format, overwrite=overwrite)

    def report(
        self,
        output: str | Path,
        version: VersionName | None = None,
        *,
        text: bool = True,
        test_rows: bool = False,
    ) -> results.ReportResult:
        """One offline page, from what is on record. `text=False` leaves corpus text out of it."""
        from promptopt.report.html.write import write_report

        path = Path(output).expanduser()
        return write_report(self._session(), _name(version), path, text=text, test_rows=test_rows)

    def review(
        self,
        labelled: Source | None = None,
        *,
        output: str | Path,
        rows: int = 100,
        random: bool = False,
        against: Sequence[str | Path] = (),
        ask: int = 0,
        model: str | None = None,
        seed: int = 0,
        overwrite: bool = False,
        input_format: PerFile = None,
        encoding: PerFile = None,
    ) -> results.ReviewResult:
        """Writes a sheet of labelled rows to check, or else of the train rows that `audit` doubts.

        `against` names files that hold the same rows, as other versions labelled them.
        """
        from promptopt.commands.review import review
        from promptopt.data.in_memory import source_of
        from promptopt.review.options import ReviewOptions

        _choose(model)
        source, others = None if labelled is None else source_of(labelled), several(against)
        files = data_files(
            {"labelled": source, "against": next(iter(others), None)}, input_format, encoding
        )
        others = [files["against"].at(other) for other in others]
        options = ReviewOptions(rows, random, others, ask, seed, overwrite)
        sheet = Path(output).expanduser()
        return _wait(review(self._session(model), sheet, files.get("labelled"), options))

    def merge(
        self,
        sheet: Source | None = None,
        *,
        into: str = "train",
        undo: bool = False,
        input_format: PerFile = None,
        encoding: PerFile = None,
    ) -> results.MergeResult:
        """Adds a sheet's answers to the task's gold, or with `undo` takes back the latest merge."""
        from promptopt.commands import merge
        from promptopt.data.in_memory import source_of

        if undo == (sheet is not None):
            raise InputError("Name a sheet to merge, or give --undo alone.")
        with self.workspace.lock(self.name):
            session = self._session()
            if undo:
                return merge.undo(session)
            return merge.merge(session, data_file(source_of(sheet), input_format, encoding), into)

    def prevalence(
        self,
        labelled: Source,
        version: VersionName | None = None,
        *,
        checked: Source | Sequence[str | Path] = (),
        by: str | Sequence[str] = (),
        model: str | None = None,
        input_format: PerFile = None,
        encoding: PerFile = None,
    ) -> results.PrevalenceResult:
        """Each label's share of the labelled rows, corrected for the labeller's errors.

        `checked` is a filled-in random sample, or a list of such files. Without it, the error
        rates are those on test of the version that labelled the rows.
        """
        from promptopt.commands.prevalence import prevalence
        from promptopt.data.in_memory import source_of

        _choose(model)
        session = self._session(model)
        files = isinstance(checked, list | tuple) and all(
            isinstance(c, str | Path) for c in checked
        )
        names = several(checked) if files else [source_of(checked)]
        sources = {"labelled": source_of(labelled), "checked": next(iter(names), None)}
        own = data_files(sources, input_format, encoding)
        sheets = [own["checked"], *map(own["checked"].at, names[1:])] if names else []
        found = _named(session.history, version)
        return _wait(prevalence(session, own["labelled"], found, sheets, several(by)))

    def _older_scores(self) -> set[str]:
        return Merges.read(self.workspace.root, self.name).older_scores

    def _history(self) -> History:
        return History(self.workspace, self.name)

    def _session(
        self, model: str | None = None, objective: Objective = None, exclude: Exclude | None = None
    ) -> Session:
        from promptopt.session import Session

        settings = {
            "model": model,
            "objective": _objective(objective),
            "exclude": by_column(exclude),
        }
        return Session(self._history(), settings)


def _named(history: History, version: VersionName | None) -> Version | None:
    return None if version is None else _found(history, version)


def _found(history: History, version: VersionName | None) -> Version:
    """The latest, if none is named."""
    return history.find(_name(version))


def _name(version: VersionName | None) -> str | None:
    return None if version is None else str(version)


def _models_in(settings: Mapping[str, Any]) -> list[str]:
    """The chat models among stage settings. An encoder's name has no provider."""
    keys = (key for key in settings if key.endswith((".model", ".models", ".teacher")))
    named = (name for key in keys for name in several(settings[key]))
    return [name for name in named if re.match(r"[\w-]{2,}:", name)]


def _objective(given: Objective) -> str | None:
    if given is None:
        return None
    from promptopt.scoring.user_metrics import objective_name

    return objective_name(given)


def _choose(*names: str | None) -> None:
    from promptopt.models import record_consent

    for name in filter(None, names):
        record_consent(name)


def _wait[Result](work: Coroutine[Any, Any, Result]) -> Result:
    from promptopt.util.sync import result_of  # asyncio is slow to import.

    return result_of(work)
