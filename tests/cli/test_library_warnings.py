import warnings

from promptopt.history import compare


def test_only_debug_shows_a_librarys_warning(cli, monkeypatch, recwarn):
    def noisy(snapshot):
        warnings.warn("lbfgs failed to converge", stacklevel=1)
        return []

    cli.init("classify")
    monkeypatch.setattr(compare, "items", noisy)
    monkeypatch.setattr(compare, "item_hashes", lambda snapshot: {})
    assert "converge" not in cli("blame", "t").err
    assert not recwarn
    assert "converge" in cli("blame", "t", "--debug").err
