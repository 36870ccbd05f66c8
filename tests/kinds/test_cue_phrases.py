from promptopt.data.rows import Row
from promptopt.kinds.classify import Classify
from promptopt.kinds.cue_phrases import CuePhrases


def test_a_word_that_every_class_uses_does_not_signal_the_commonest():
    negatives = [Row("Tablet refill" if n % 2 else "Tablet today", "no") for n in range(86)]
    negatives += [Row("Tablet harbour", "no")] * 4
    terms = CuePhrases(
        Classify(("no", "yes"), "yes", {}), negatives + [Row("Tablet rash", "yes")] * 10
    )
    assert {"refill", "tablet refill"} <= {*terms.typical("no", 10)}
    assert not {"tablet", "harbour"} & {*terms.typical("no", 10)}
    assert terms.typical("yes", 1) == ["rash"]
