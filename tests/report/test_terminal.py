import pytest

from promptopt.report.terminal.printing import abridged


@pytest.mark.parametrize(
    ("names", "shown"),
    [
        ([], ""),
        (["ab", "cd", "ef"], "ab, cd, ef"),
        (["ab", "cd", "efg", "h"], "ab, cd and 2 more"),
        (["a very long name", "b"], "a very long name and 1 more"),
    ],
)
def test_a_long_list_is_cut_to_its_room_and_the_rest_counted(names, shown):
    assert abridged(names, room=10) == shown
