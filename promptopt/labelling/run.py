"""One run of `label`: read and check the input, ask for what is missing, write the output."""

import logging
import sqlite3
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile

from promptopt.data.data_file import data_file
from promptopt.errors import InputError, Stopped
from promptopt.labelling.chain import Chain
from promptopt.labelling.dispatch import LabelRun
from promptopt.labelling.file_job import FileJob
from promptopt.labelling.input import SpooledInput, columns_for
from promptopt.labelling.job import SharedResources
from promptopt.labelling.journal import Journal
from promptopt.labelling.options import LabelOptions
from promptopt.labelling.output import Output
from promptopt.labelling.output_files import OutputFiles, differences
from promptopt.results import LabelEstimate, LabelResult

log = logging.getLogger(__name__)


def label_file(
    chain: Chain,
    source: str | Path,
    output: Path,
    options: LabelOptions,
    resources: SharedResources,
) -> LabelResult | LabelEstimate:
    """Returns what `--json` prints. Raises Stopped where the same call can finish the job later."""
    try:
        with ExitStack() as stack:
            job = _open(chain, source, OutputFiles(output), options, resources, stack)
            return (_estimate if options.dry_run else _label)(job, stack)
    except (OSError, sqlite3.OperationalError) as error:
        raise Stopped(
            f"Cannot write {output} or its work files: {error}. Check that the disk has room and "
            "that you may write there, then run the command again. Finished rows are kept."
        ) from None
    except sqlite3.DatabaseError as error:
        raise InputError(
            f"{OutputFiles(output).journal} is damaged ({error}). Delete it and run the command "
            "again: the answers are in the cache beside it."
        ) from None


def _open(
    chain: Chain,
    name: str | Path,
    files: OutputFiles,
    options: LabelOptions,
    resources: SharedResources,
    stack: ExitStack,
) -> FileJob:
    name = data_file(name, options.input_format, options.encoding)
    files.check_apart({Path(name): "input"})
    columns = columns_for(name, chain.columns, options)
    output = Output(files.output, chain.kind, columns, options)
    if not options.dry_run:
        stack.enter_context(files.locked())
    folder = None if options.dry_run else files.work
    spool = stack.enter_context(TemporaryFile(dir=folder))  # noqa: SIM115 (the stack closes it)
    source = SpooledInput(name, spool, chain.context, chain.optional_columns)
    source.read(columns, output.check)
    return FileJob(chain, source, options, files.cache, resources, output, files)


def _estimate(job: FileJob, stack: ExitStack) -> LabelEstimate:
    """Leaves no file behind, and counts only what an unfinished job still lacks."""
    journal = None
    if job.files.journal.exists():
        stack.enter_context(job.files.locked())
        journal = stack.enter_context(closing(Journal(job.files.journal, job.chain.kind)))
    if journal is None or journal.job != job.identity:
        journal = stack.enter_context(closing(Journal(None, job.chain.kind)))
        journal.start(job.identity, job.source.pages())
    run = LabelRun(job, journal)
    run.ask()
    return job.estimate(journal, run.used, run.llm_rows)


def _label(job: FileJob, stack: ExitStack) -> LabelResult:
    files = job.files
    files.check_ours(job.identity, overwrite=job.options.overwrite)
    if (record := files.record()) and job.is_finished(record):
        log.info("%s is finished already.", files.output)
        return job.result(record, {})
    written = record and not differences(record, job.identity) and files.output.exists()
    if written and not (files.cache.exists() or files.journal.exists() or job.options.overwrite):
        raise InputError(
            f"The work files of {files.output} are gone from {files.work}, so every row would be "
            "asked again. Put them back, or give --overwrite to do that."
        )
    journal = stack.enter_context(closing(Journal(files.journal, job.chain.kind)))
    _resume_or_start(job, journal)
    run = LabelRun(job, journal)
    run.ask()
    record = job.record(journal, run.spent)
    if record["failed"] and not job.output.takes_failures:
        error, where = next(iter(record["first_failed"].items()))
        raise Stopped(
            f"{record['failed']:,} of {record['rows']:,} rows failed, such as {where} ({error}), "
            "and this format has no status column. The others are kept. Run the command again to "
            f"retry them, or say how to fill them: --on-failure {job.output.fillings}."
        )
    # Someone may have saved a file there while the models were asked.
    files.check_ours(job.identity, overwrite=job.options.overwrite)
    job.output.write(job.source, journal, partial(files.expect, job.identity))
    files.describe(record)
    return job.result(record, run.used)


def _resume_or_start(job: FileJob, journal: Journal) -> None:
    """Resumes this job, or starts it. Another job's work is never mixed in."""
    if (earlier := journal.job) == job.identity:
        if done := journal.labelled:
            log.info("Resuming: %s of %s rows have labels.", f"{done:,}", f"{job.source.rows:,}")
        return
    unfinished = earlier and journal.labelled and differences(job.files.record() or {}, earlier)
    if earlier and unfinished and not job.options.overwrite:
        raise InputError(
            f"{job.files.output} was begun with another {differences(earlier, job.identity)}. "
            "Finish it as it was begun, choose another name, or give --overwrite to start again."
        )
    journal.start(job.identity, job.source.pages())
