"""Runs the `meddra-hybrid` recipe on real models, with a slice of a corpus and of its dictionary.

    python -m benchmarks.link_paper CORPUS MODEL [MODEL ...]

The first model names and describes, the first two re-rank in phase 2, and all do in phase 3.
It shows that every phase runs. A slice this small, on a model this small, measures no accuracy.
"""

import argparse
import json
import os
import random
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.link_accuracy import TASK, file_of, rows_of
from promptopt.api.task import init
from promptopt.data.terminology.read import read_dictionary
from promptopt.report.terminal.scores import show_scores


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("models", nargs="+")
    parser.add_argument("--mentions", type=int, default=12)
    parser.add_argument("--terms", type=int, default=50)
    options, dice = parser.parse_args(), random.Random(0)
    dictionary = read_dictionary(file_of(options.corpus, "terms"))
    with TemporaryDirectory() as folder:
        os.environ["XDG_DATA_HOME"] = folder
        files, terms = {}, {}
        for split, size in (("train", 16), ("dev", options.mentions)):
            rows = rows_of(options.corpus, split)
            rows = dice.sample([row for row in rows if row.gold[0] in dictionary.by_id], size)
            files[split] = str(path := Path(folder, f"{split}.jsonl"))
            path.write_text("".join(json.dumps(row.columns) + "\n" for row in rows))
            terms |= {row.gold[0]: dictionary.by_id[row.gold[0]].names for row in rows}
        others = dice.sample(dictionary.current, max(0, options.terms - len(terms)))
        terms |= {term.id: term.names for term in others}
        (path := Path(folder, "terms.json")).write_text(json.dumps(terms))
        models = options.models
        chosen = {"recipe": "meddra-hybrid", "model": models[0], "no_test": True}
        chosen["settings"] = {"phase-2.models": models[:2], "phase-3.models": models}
        result = init(TASK, **files, terms=path, **chosen, workspace=folder).evaluate()
    show_scores(result)


if __name__ == "__main__":
    main()
