import nbformat

from tools.notebooks import FOLDER, executed, read


def test_the_cells_that_feed_the_lake_can_be_run_again_while_a_feed_runs(tmp_path):
    notebook = read(FOLDER / "6-live.ipynb")
    ages, table = (cell for cell in notebook.cells if cell.cell_type == "code" and "SimulatedFeed" in cell.source)
    again = [table.source, ages.source, table.source, "print(live.wait(0, 60) > 0, live.closed)", "stop_feed()"]
    notebook.cells += map(nbformat.v4.new_code_cell, again)
    nbformat.write(notebook, tmp_path / "again.ipynb")
    settings = {"POINTS": 5_000, "RATE": 1_000, "QUERIES": 5, "FEED_SECONDS": 3_600}
    cells = executed(tmp_path / "again.ipynb", tmp_path, settings).cells
    assert cells[-2].outputs[0].text == "True False\n"
