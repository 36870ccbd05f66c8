"""A labelling job between two files: its identity, its side file and its result."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from promptopt.data.text import digest
from promptopt.labelling.job import LabelJob
from promptopt.labelling.journal import Breakdown, Journal
from promptopt.labelling.output import Output
from promptopt.labelling.output_files import OutputFiles, differences
from promptopt.models import Usage
from promptopt.models.usage import itemised
from promptopt.results import LabelResult


@dataclass(frozen=True)
class FileJob(LabelJob):
    """A labelling job that reads one file and writes another, and can be resumed."""

    output: Output
    files: OutputFiles

    @cached_property
    def identity(self) -> dict[str, Any]:
        return {
            "prompt_sha256": self.chain.hash,
            "model": self.chain.model,
            "input_sha256": self.source.digest,
        }

    @property
    def name(self) -> str:
        return "label " + digest(json.dumps([self.files.journal.name, self.identity]))

    def is_finished(self, record: Mapping[str, Any]) -> bool:
        """Whether the side file describes this job's intact output, with no row left to retry."""
        return (
            not differences(record, self.identity)
            and record.get("failed") == self.source.empty
            and record.get("written_as") == self.output.settings
            and self.files.is_intact(record)
        )

    def record(self, journal: Journal, spent: Usage) -> dict[str, Any]:
        """For the side file: the whole job, over all its runs."""
        return {
            **self.chain.about(),
            **self.identity,
            "rows": self.source.rows,
            "failed": self.source.rows - journal.labelled,
            "empty": self.source.empty,
            "dropped": journal.dropped_items,
            "errors": journal.errors,
            "first_failed": self.first_failed(journal),
            "pack": journal.packs,
            "usage": (spent + journal.remote_usage).as_dict(),
            "dropped_parameters": journal.dropped,
            "written_as": self.output.settings,
        }

    def result(self, record: Mapping[str, Any], used: Breakdown) -> LabelResult:
        return {
            "rows": record["rows"],
            "failed": record["failed"],
            "empty": record["empty"],
            "dropped": record.get("dropped", 0),
            "errors": record["errors"],
            "first_failed": record.get("first_failed"),
            "model": record.get("model"),
            "dictionary": record.get("dictionary"),
            "dropped_parameters": record.get("dropped_parameters", {}),
            "output": str(self.files.output),
            "side_file": str(self.files.side),
            "usage": sum(used.values(), Usage()).as_dict(),
            "breakdown": itemised(used),
            "total_usage": record["usage"],
        }
