from random import Random

import pytest
from seqeval import metrics as seqeval
from sklearn import metrics as sklearn

from promptopt.data.rows import Row
from promptopt.data.tags import spans_from_tags
from promptopt.errors import InputError
from promptopt.kinds.classify import Classify
from promptopt.kinds.spans.kind import Spans
from promptopt.scoring.scorer import Scorer, metrics, metrics_by_label, official_counts

SPANS, BINARY = Spans(["A", "B"], indexed=False), Classify("ny", "y", {})


def spans_of(tags):
    return spans_from_tags(tags, Row("w " * len(tags)).tokens)


def span_counts(gold, predicted):
    rows = [Row("w " * len(tags), spans_of(tags)) for tags in gold]
    return official_counts(SPANS, rows, [spans_of(tags) for tags in predicted])


def score(kind, gold, predicted, objective=None, languages="x" * 99):
    rows = [Row("w", g, {"language": at}) for g, at in zip(gold, languages, strict=False)]
    scorer = Scorer(kind, rows, objective)
    return scorer.score(scorer.counts(list(predicted)))


@pytest.mark.parametrize("seed", range(15))
def test_strict_scores_agree_with_seqeval(seed):
    dice = Random(seed)
    sizes = [dice.randint(1, 8) for _ in range(25)]
    tags = ["O", "O", "B-A", "I-A", "B-B", "I-B"]
    gold = [dice.choices(tags, k=size) for size in sizes]
    predicted = [[t if dice.random() < 0.7 else dice.choice(tags) for t in row] for row in gold]
    counts = span_counts(gold, predicted)
    report = seqeval.classification_report(gold, predicted, output_dict=True, zero_division=0)
    found = {"micro avg": metrics(SPANS, counts), **metrics_by_label(SPANS, counts)}
    for name, ours in found.items():
        theirs = [report[name][key] for key in ("precision", "recall", "f1-score")]
        assert [ours[f"strict_{k}"] for k in ("precision", "recall", "f1")] == pytest.approx(theirs)


@pytest.mark.parametrize(
    ("gold", "predicted", "strict", "precision", "recall"),
    [
        ("B-A O B-B I-B I-B", "B-A O B-B I-B I-B", 1, 1, 1),
        ("O B-A I-A I-A I-A", "B-A I-A O O O", 0, 1 / 2, 1 / 4),
        ("O O B-B", "O O B-A", 0, 0, 0),
        # The first gold span uses the prediction up, so the second gains nothing.
        ("B-A I-A O O B-A", "B-A I-A I-A I-A I-A", 0, 2 / 5, 2 / 3),
        ("B-B I-B I-B I-B I-B", "B-B B-B O O B-B", 0, 1, 3 / 5),
        ("B-A O B-B", "I-A O I-B", 1, 1, 1),
        ("O O O", "O O O", 0, 0, 0),
        ("B-A O | B-B I-B O | O", "B-A O | O B-B I-B | B-A", 2 / 5, 2 / 4, 2 / 3),
    ],
)
def test_relaxed_scores_as_worked_by_hand(gold, predicted, strict, precision, recall):
    rows = ([row.split() for row in side.split("|")] for side in (gold, predicted))
    found = metrics(SPANS, span_counts(*rows))
    f1 = 2 * precision * recall / (precision + recall or 1)
    names = ("strict_f1", "relaxed_precision", "relaxed_recall", "relaxed_f1")
    assert [found[name] for name in names] == pytest.approx([strict, precision, recall, f1])


@pytest.mark.parametrize("seed", range(10))
def test_class_scores_agree_with_scikit_learn(seed):
    dice = Random(seed)
    for kind, how in (
        (BINARY, {"pos_label": "y"}),
        (Classify("abcdefg", None, {}), {"average": "macro"}),
    ):
        gold, predicted = (dice.choices(kind.labels, k=12) for _ in range(2))
        pair = {"y_true": gold, "y_pred": predicted, "zero_division": 0}
        expected = {
            "precision": sklearn.precision_score(**pair, **how),
            "recall": sklearn.recall_score(**pair, **how),
            "f1": sklearn.f1_score(**pair, **how),
            "f2": sklearn.fbeta_score(**pair, **how, beta=2),
            "macro_f1": sklearn.f1_score(**pair, average="macro"),
            "accuracy": sklearn.accuracy_score(gold, predicted),
        }
        assert {name: score(kind, gold, predicted, name) for name in expected} == pytest.approx(
            expected
        )


def test_a_mean_over_a_column_weighs_its_values_alike():
    assert score(BINARY, "yyyy", "yyyn", "f1/language", "aaab") == 0.5


def test_a_failed_row_misses_its_gold_or_is_one_false_positive():
    assert score(BINARY, "yy", ["y", None]) == score(BINARY, "yy", "yn") == pytest.approx(2 / 3)
    assert score(BINARY, "yn", ["y", None]) == score(BINARY, "yn", "yy") == pytest.approx(2 / 3)
    one = spans_of(["B-A"])
    assert score(SPANS, [one, ()], [one, None]) == pytest.approx(2 / 3)
    assert score(SPANS, [one, one], [one, None]) == pytest.approx(2 / 3)


def test_an_interval_does_not_depend_on_row_order():
    pairs = list(zip("yyynnnyyny" * 5, "ynynnyyyny" * 5, strict=True))
    intervals = []
    for ordered in (pairs, sorted(pairs)):
        scorer = Scorer(BINARY, [Row("w", gold) for gold, _ in ordered])
        intervals.append(scorer.interval(scorer.counts([said for _, said in ordered])))
    assert intervals[0] == intervals[1]
    assert intervals[0][0] < 5 / 6 < intervals[0][1]


def test_an_unknown_objective_lists_the_known_ones():
    with pytest.raises(InputError, match="macro_f1"):
        score(BINARY, "y", "y", "strict_f1")


def test_span_errors_fall_into_four_categories():
    row = Row("w " * 6, spans_of(["B-A", "I-A", "B-A", "O", "B-B", "O"]))
    found = SPANS.mistakes(row, spans_of(["B-A", "O", "B-B", "O", "O", "B-A"]))
    assert [m.category for m in found] == ["boundary", "type", "false_negative", "false_positive"]
