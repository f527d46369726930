import pytest

from tests.support.manifests import adopting, datacenter, lan, provider_config

NOTHING = provider_config(source="None")


def writes(cloud):
    return [call for call in cloud.calls if call.method != "GET"]


@pytest.fixture
def existing(stack, cloud):
    """The ids of a datacenter and a LAN that no state has."""
    stack.put(datacenter(), lan()).apply()
    made = stack.attributes()
    stack("state", "rm", *made)
    cloud.calls.clear()
    return made["ionos_datacenter.main"]["id"], made["ionos_lan.lan"]["id"]


@pytest.mark.parametrize(
    ("spec", "kept"),
    [
        ({}, False),
        ({"deletionPolicy": "Orphan"}, True),
        ({"managementPolicies": ["Observe", "Create", "Update"]}, True),
        ({"deletionPolicy": "Orphan", "managementPolicies": ["Observe", "Create", "Delete"]}, False),
    ],
)
def test_the_deletion_policy_outlasts_the_manifest(stack, cloud, spec, kept):
    stack.put(datacenter(**spec)).apply()
    stack.put(NOTHING).apply()
    assert (stack.listed(), len(cloud.things)) == ([], int(kept))


def test_a_new_deletion_policy_is_a_change_that_calls_nothing(stack, cloud):
    stack.put(datacenter()).apply()
    cloud.calls.clear()
    assert "record its deletion policy" in stack.put(datacenter(deletionPolicy="Orphan")).apply().out
    stack.settled()
    assert "will not be destroyed" in stack.put(NOTHING)("plan").out
    moved = datacenter(fields={"location": "de/fra"}, deletionPolicy="Orphan")
    assert "needs both Create and Delete" in stack.put(moved).refusal("plan")
    stack.put(datacenter()).apply()
    assert "will be destroyed" in stack.put(NOTHING)("plan").out
    assert writes(cloud) == []


def test_an_external_name_adopts_the_object(stack, cloud, existing):
    described = datacenter(fields={"description": "ours"}, metadata=adopting(existing[0]))
    stack.put(described, lan(metadata=adopting(existing[1])))
    assert "2 imported, 0 added, 1 changed" in stack.apply().out
    stack.settled()
    assert [call.method for call in writes(cloud)] == ["PATCH"]
    assert "the state has another object" in stack.put(datacenter(metadata=adopting("x"))).refusal("plan")
    moved = datacenter(fields={"location": "de/fra"}, metadata=adopting(existing[0]))
    assert "remove its external name" in stack.put(moved).refusal("plan")


def test_what_is_only_observed_is_never_written(stack, cloud, existing):
    fields = {"name": "other", "location": "us/las"}
    stack.put(
        datacenter(fields=fields, metadata=adopting(existing[0]), managementPolicies=["Observe"])
    ).apply()
    cloud.at(next(iter(cloud.things))).properties["name"] = "by hand"
    stack.apply()
    assert stack.attributes()["ionos_datacenter.main"]["name"] == "by hand"
    assert "Not allowed" in stack.fails("plan", "-replace=ionos_datacenter.main")
    stack.put(NOTHING).apply()
    assert (stack.listed(), writes(cloud)) == ([], [])


def test_a_paused_manifest_is_neither_updated_nor_made_again(stack, cloud):
    stack.put(datacenter()).apply()
    cloud.calls.clear()
    paused = {"annotations": {"crossplane.io/paused": "true"}}
    stack.put(datacenter(fields={"name": "new"}, metadata=paused)).apply()
    cloud.things.clear()
    assert "does not exist" in stack.refusal("plan")
    assert writes(cloud) == []
