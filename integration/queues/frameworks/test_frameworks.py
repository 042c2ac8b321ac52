"""Stock frameworks at their defaults do what the table in docs/queues.md says that they do."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from integration.queues.frameworks.catalog import FRAMEWORKS
from integration.queues.frameworks.cell import MISHAPS, Cell

SAFE = {
    "throws": "dead letter",
    "sigkill": "runs again",
    "sigterm": "runs once",
    "long": "runs once",
}

IN_CI = set()

CELLS = [
    pytest.param(
        (name, mishap),
        id=f"{name}:{mishap}",
        marks=() if (name, mishap) in IN_CI else pytest.mark.campaign,
    )
    for name in FRAMEWORKS
    for mishap in MISHAPS
]


@pytest.fixture(scope="module")
def outcomes(request, kafka, module_holdfast, tmp_path_factory):
    """The chosen cells all run side by side, since they mostly wait. The long ones go first."""
    chosen = [
        item.callspec.params["cell"]
        for item in request.session.items
        if item.module is request.module and "outcomes" in item.fixturenames
    ]
    # The cluster has share groups of its own, and would otherwise keep the share container.
    holdfast = module_holdfast(kafka, {"share": "serve"})
    folder = tmp_path_factory.mktemp("cells")
    cells = {
        (name, mishap): Cell(kafka, holdfast, FRAMEWORKS[name], folder / f"{name}-{mishap}")
        for name, mishap in sorted(chosen, key=lambda cell: cell[1] != "long")
    }
    with ThreadPoolExecutor(len(cells)) as pool:
        yield {key: pool.submit(cell.outcome, key[1]) for key, cell in cells.items()}


@pytest.mark.timeout(1500)
@pytest.mark.parametrize("cell", CELLS)
def test_a_cell_of_the_table(outcomes, cell):
    assert outcomes[cell].result() == SAFE[cell[1]]
