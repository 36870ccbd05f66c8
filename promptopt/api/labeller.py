"""Labelling from Python: frozen tasks, alone or chained, on rows in memory or on a file."""

import logging
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self, overload
from weakref import finalize

from promptopt.data.data_file import data_file
from promptopt.data.in_memory import RowsInMemory, source_of
from promptopt.errors import InputError
from promptopt.history.ignore import ignore_in_clone
from promptopt.labelling import summary
from promptopt.labelling.chain import Chain
from promptopt.labelling.chain_scores import gold_rows, losses
from promptopt.labelling.in_memory import InMemoryLabelling
from promptopt.labelling.input import text_name
from promptopt.labelling.job import SharedResources
from promptopt.labelling.options import LabelOptions, RowOptions
from promptopt.labelling.output_files import CACHE, WORK_FOLDER, OutputFiles, make_private
from promptopt.labelling.run import label_file
from promptopt.models import Models
from promptopt.models.cache import Cache
from promptopt.models.registry import Engines
from promptopt.results import (
    ChainInfo,
    FrozenEvalResult,
    LabelEstimate,
    LabelResult,
    SummarizeResult,
    UsageTotals,
)
from promptopt.scoring.evaluation import Evaluation
from promptopt.scoring.scorer import Scorer, group_rows, is_excluded, note_unmatched
from promptopt.scoring.user_metrics import objective_name
from promptopt.stages.base import PredictContext
from promptopt.task.options import DataFrameLike
from promptopt.task.workspace import is_in_workspace
from promptopt.util.arguments import Objective, by_column, keywords_of, several
from promptopt.util.sync import result_of

log = logging.getLogger(__name__)

type Rows = Iterable[str | Mapping[str, Any]]


class Labeller:
    """Labels with a frozen task, or with several in a chain: detect, extract, code.

        labeller = promptopt.load("ade.json")
        labeller.label(["The tablets gave me a rash."])

    Local models stay loaded, and no text is paid for twice, until `close` or the end of a `with`
    block. Every method also works inside a running event loop, as in a notebook.

    Args:
        frozen: Files that `promptopt freeze` wrote, in the order in which they apply.
        model: In place of the frozen models: one for all, or `{task: model}`. Naming a model is
            consent to send it the text, and is remembered on this machine.
        terms: A link task's dictionary, on a machine that has not seen it yet.
        span_types: The spans to code, where the extractor finds several types.
        cache: A folder in which `label` and `evaluate` keep their answers, under `.promptopt/`.
            By default they are kept in memory alone.
        input_format, encoding: Those of `terms`. Each method takes those of its own file.
    """

    def __init__(
        self,
        *frozen: str | Path,
        model: str | Mapping[str, str] | None = None,
        terms: str | Path | None = None,
        span_types: str | Sequence[str] = (),
        cache: str | Path | None = None,
        input_format: str | None = None,
        encoding: str | None = None,
    ) -> None:
        paths = [*map(Path, frozen)]
        dictionary = data_file(terms, input_format, encoding) if terms else None
        self._chain = Chain.load(paths, model, several(span_types), dictionary)
        self._files = {path.absolute(): "frozen file" for path in paths}
        self._files |= {Path(dictionary).absolute(): "dictionary"} if dictionary else {}
        self._folder = None if cache is None else Path(cache).absolute() / WORK_FOLDER
        self._cache = Cache(None) if self._folder is None else self._folder / CACHE
        self._resources = SharedResources()
        self._memory = InMemoryLabelling(self._chain, self._cache, self._resources)
        self._lock = threading.RLock()
        self._release = finalize(self, _release, self._memory, self._cache, self._resources.engines)
        self._release.atexit = False

    @property
    def about(self) -> ChainInfo:
        """The tasks, versions, hashes, models and dictionary that it labels with."""
        return self._chain.about()

    @property
    def usage(self) -> UsageTotals:
        """The calls, tokens and dollars that have reached a model through this object."""
        return self._resources.usage.as_dict()

    @overload
    @keywords_of(RowOptions)
    def label[Same: DataFrameLike](self, rows: Same, options: RowOptions) -> Same: ...

    @overload
    @keywords_of(RowOptions)
    def label(self, rows: Rows, options: RowOptions) -> list[dict[str, Any]]: ...

    @keywords_of(RowOptions)
    def label(self, rows: Any, options: RowOptions) -> Any:
        """The rows in order, with the columns that `promptopt label` adds.

        Strings or dicts give a list of dicts, a pandas frame or series gives a frame with the
        same index, and a `Dataset` gives a `Dataset`. The input is not changed. A row that fails
        has `prediction_status` "failed", and is asked anew by the next call.

        The keywords are `pack`, `concurrency`, `max_calls`, `max_cost`, `text_column`,
        `tokens_column`, `mention_column` and `progress(done, total)`. A cap covers this call. If
        it or a provider stops the work, `Stopped` is raised and the answers so far are kept.
        """
        chosen = LabelOptions(**vars(options), dry_run=False)
        given = self._given(rows, chosen)
        with self._using(spending=True):
            self._make_cache()
            return given.with_predictions(self._memory.label(given.source, chosen))

    @keywords_of(RowOptions)
    def estimate(self, rows: Rows | DataFrameLike, options: RowOptions) -> LabelEstimate:
        """What `label` would use on these rows, as `--dry-run` gives it. Nothing is sent."""
        chosen = LabelOptions(**vars(options), dry_run=True)
        with self._using(spending=False):
            return self._memory.estimate(self._given(rows, chosen).source, chosen)

    @keywords_of(LabelOptions)
    def label_file(
        self, input: str | Path, output: str | Path, options: LabelOptions
    ) -> LabelResult | LabelEstimate:
        """Does what `promptopt label` does, and returns what its `--json` prints.

        Memory stays flat, the work is kept beside the output, and the same call resumes it. The
        keywords are those of `label`, and `dry_run`, `batch`, `ray`, `input_format`, `encoding`,
        `format`, `id_column`, `on_failure`, `escape` and `overwrite`.
        """
        files = OutputFiles(path := Path(output))
        files.check_apart(self._files)
        # A file that is merely in the way is the user's own, and the job will refuse to replace it.
        if not options.dry_run and (options.overwrite or files.side.exists() or not path.exists()):
            ignore_in_clone(path, files.side.name)
            if Path(input).exists() and is_in_workspace(Path(input)):
                ignore_in_clone(Path(input))
        with self._using(spending=not options.dry_run):
            return label_file(self._chain, input, path, options, self._resources)

    def evaluate(
        self,
        gold: str | Path | Rows | DataFrameLike,
        *,
        by: str | None = None,
        objective: Objective = None,
        exclude: Mapping[str, Sequence[str]] | None = None,
        limit: int | None = None,
        pack: int = 1,
        text_column: str | None = None,
        input_format: str | None = None,
        encoding: str | None = None,
        check_cache: bool = False,
    ) -> FrozenEvalResult:
        """Scores a labelled file or rows, and returns what `promptopt eval --json` prints.

        A chain that codes spans is scored on (post, term) pairs. With `check_cache`, a server must
        repeat a few cached answers before the rest are used.
        """
        from promptopt.commands.evaluate import sample_rows

        chain, exclude = self._chain, by_column(exclude)
        rows = gold_rows(chain, data_file(source_of(gold), input_format, encoding), text_column)
        note_unmatched(rows, exclude)
        if not (rows := sample_rows([row for row in rows if not is_excluded(row, exclude)], limit)):
            raise InputError("There are no labelled rows to score.")
        if by:
            group_rows(rows, by)  # A wrong column is refused before anything is spent.
        scorer = Scorer(chain.kind, rows, objective_name(objective))
        with self._using(spending=True):
            self._make_cache()
            return result_of(self._score(scorer, LabelOptions(pack=pack).pack, by, check_cache))

    def close(self) -> None:
        """Unloads the local language models, and forgets what was kept in memory."""
        with self._lock:
            self._release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        steps = zip(self._chain.names, self._chain.tasks, strict=True)
        return f"<Labeller {' > '.join(f'{name} v{task.version}' for name, task in steps)}>"

    @contextmanager
    def _using(self, *, spending: bool) -> Iterator[None]:
        """Calls from several threads take turns."""
        with self._lock:
            if not self._release.alive:
                raise InputError("This labeller has been closed. Load the frozen file again.")
            if spending:
                self._chain.consent()
            yield

    def _make_cache(self) -> None:
        if self._folder:
            make_private(self._folder)

    def _given(self, rows: Any, options: LabelOptions) -> RowsInMemory:
        named = options.mention_column or options.text_column
        return RowsInMemory(rows, named or text_name(self._chain.columns))

    async def _score(
        self, scorer: Scorer, pack: int, by: str | None, check_cache: bool
    ) -> FrozenEvalResult:
        chain = self._chain
        models = Models(
            self._cache, chain.settings, engines=self._resources.engines, check_cache=check_cache
        )
        try:
            async with models:
                chain.models(context := PredictContext(models, "", pack))
                predictions = await chain.root.predict(scorer.rows, context)
        finally:
            self._resources.usage += models.usage
        evaluation = Evaluation(scorer, predictions)
        return {
            **chain.about(),
            **evaluation.summary(by),
            "errors": dict(evaluation.failures.most_common(10)),
            "findings": losses(chain, scorer.rows, predictions),
            "model": chain.model,
            **models.report(),
        }


def summarize(
    labelled: str | Path | Rows | DataFrameLike,
    by: str | Sequence[str] = (),
    *,
    level: str | None = None,
    distinct: str | None = None,
    input_format: str | None = None,
    encoding: str | None = None,
) -> SummarizeResult:
    """Counts distinct posts by term in a chain's output, as `promptopt summarize --json` does.

    Args:
        labelled: The output file, or what `Labeller.label` returned.
        by: Columns to count apart, such as "drug".
        level: "term", or with MedDRA "pt" (the default there) or "soc".
        distinct: The column that tells posts apart. By default, the id and the text together.
    """
    files = OutputFiles(Path(labelled)) if isinstance(labelled, str | Path) else None
    record = (files and files.record()) or {}
    source = data_file(source_of(labelled), input_format, encoding)
    return summary.summarize(source, several(by), level, distinct, record.get("dictionary"))


def _release(memory: InMemoryLabelling, cache: Path | Cache, engines: Engines) -> None:
    memory.close()
    if isinstance(cache, Cache):
        cache.close()
    for engine in engines.values():
        result_of(engine.close())
