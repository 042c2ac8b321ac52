import pytest

from harness import unique

# With no back-off, whatever is to come again comes before any later record.
SERVE = {"share": "serve", "queue_defaults": {"backoff": {"first": "0"}}}


@pytest.fixture(scope="module")
def door(kafka, module_holdfast):
    return module_holdfast(kafka, SERVE)


@pytest.fixture
def own_door(kafka, start_holdfast):
    """Starts a holdfast that serves every share group, with more settings."""
    return lambda **more: start_holdfast(kafka, SERVE | more)


@pytest.fixture
def new_topic(kafka):
    names = []

    def create(values=(), **options):
        names.append(kafka.create_topic(**options))
        if values:
            kafka.produce(names[-1], values, partition=0)
        return names[-1]

    yield create
    if names:
        for deletion in kafka.admin.delete_topics(names).values():
            deletion.result()


@pytest.fixture
def group():
    return unique("g")
