"""The tests of listings and of the console's files, with sandboxes spread over the nodes."""

import itertools

import pytest

from test_console_site import (  # noqa: F401
    test_a_sandbox_that_answers_on_the_apis_origin_is_confined,
    test_a_sandboxs_host_name_never_has_the_console,
    test_the_page_needs_no_key_and_has_a_strict_policy,
    web,
)
from test_listings import (  # noqa: F401
    test_a_job_of_ended_sandboxes_is_listed_on_request,
    test_a_jobs_rewards_are_its_sandboxes_last_verdicts,
    test_a_journal_is_read_in_parts,
    test_a_wrong_parameter_is_named,
    test_pages_run_either_way_through_live_and_ended_sandboxes,
)


@pytest.fixture
def server(cluster):
    return cluster.gateways[0]


@pytest.fixture(autouse=True)
def nodes_take_turns(cluster, client, monkeypatch):
    create, nodes = client.create, itertools.cycle(cluster.nodes)

    def on_next_node(image, **options):
        return create(image, node_labels=next(nodes).labels, **options)

    monkeypatch.setattr(client, "create", on_next_node)


def test_changes_come_from_the_sandboxs_node(create):
    for box in (create("busybox"), create("busybox")):
        box.write(f"/{box.node}", "")
        assert [one.path for one in box.changes().changes] == [f"/{box.node}"]
