from hypothesis import given, settings
from hypothesis import strategies as st

from promptopt.data.rows import Row, Span
from promptopt.data.tags import parse_spans, spans_from_tags, tags_from_spans, tokens_for

quick = settings(max_examples=100, derandomize=True, deadline=None)
TOKENS = tuple((2 * n, 2 * n + 1) for n in range(6))


def test_orphans_and_type_switches_start_spans():
    spans = spans_from_tags(["I-A", "I-B", "I-B", "O", "I-non-drug", "B-A"], TOKENS)
    assert spans == ((0, 1, "A"), (2, 5, "B"), (8, 9, "non-drug"), (10, 11, "A"))


def test_bioes_and_bilou_agree():
    expected = ((0, 1, "A"), (2, 3, "A"), (4, 9, "A"), (10, 11, "A"))
    assert spans_from_tags(["S-A", "S-A", "B-A", "I-A", "E-A", "S-A"], TOKENS) == expected
    assert spans_from_tags(["U-A", "U-A", "B-A", "I-A", "L-A", "U-A"], TOKENS) == expected


@quick
@given(st.lists(st.sampled_from(["O", "B-A", "I-A", "B-B", "I-B"]), min_size=6, max_size=6))
def test_spans_survive_being_tags(tags):
    spans = spans_from_tags(tags, TOKENS)
    assert spans_from_tags(tags_from_spans(spans, TOKENS), TOKENS) == spans


@quick
@given(st.lists(st.tuples(st.integers(0, 11), st.integers(1, 6), st.sampled_from("AB"))))
def test_any_spans_give_valid_bio(triples):
    spans = [Span(start, start + length, kind) for start, length, kind in triples]
    tags = tags_from_spans(spans, TOKENS)
    assert len(tags) == len(TOKENS)
    for before, tag in zip(["O", *tags], tags, strict=False):
        assert not tag.startswith("I-") or before[2:] == tag[2:]


def test_a_prediction_cell_may_hold_tags_or_offsets():
    row = Row("A rash")
    for cell in ("['O', 'B-ADR']", '[{"start": 2, "end": 6, "type": "ADR"}]', [(2, 6, "ADR")]):
        assert parse_spans(cell, row) == (Span(2, 6, "ADR"),)
    assert parse_spans("[]", row) == ()


def test_our_tokens_are_cut_at_span_edges_but_given_ones_are_not():
    spans = [Span(4, 8, "ADR")]
    assert tokens_for(Row("headaches now"), spans) == ((0, 4), (4, 8), (8, 9), (10, 13))
    assert tokens_for(Row("headaches", given_tokens=((0, 9),)), spans) == ((0, 9),)
