from m3lake.core.progress import progress_bar


def test_a_bar_within_a_bar_never_moves_the_cursor(capsys):
    with progress_bar("Outer", 2, "runs"), progress_bar("Inner", 2, "batches") as inner:
        inner.refresh()
    drawn = capsys.readouterr().err
    assert "Inner" in drawn
    assert "\n" not in drawn and "\x1b" not in drawn
