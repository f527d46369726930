"""The vendor's SDKs, with their validation on, drive the fake."""

import httpx
import ionoscloud
import ionoscloud_dataplatform as platform
import ionoscloud_dbaas_mongo as mongo
import ionoscloud_dbaas_postgres as postgres
import pytest

from tests.support.ionos.cloud import TOKEN


@pytest.fixture(autouse=True)
def validating(monkeypatch):
    """Each model makes a configuration of its own, in which validation is off."""
    always = property(lambda self: True, lambda self, value: None)
    for sdk in (ionoscloud, postgres, mongo, platform):
        monkeypatch.setattr(sdk.Configuration, "client_side_validation", always, raising=False)


def client(sdk, cloud):
    configuration = sdk.Configuration(token=TOKEN)
    configuration.host = cloud.url + httpx.URL(configuration.host).path
    return sdk.ApiClient(configuration)


def test_compute_with_requests_and_paging(cloud):
    cloud.slowness, cloud.faults.page_size = 0, 2
    api = client(ionoscloud, cloud)
    centers, requests = ionoscloud.DataCentersApi(api), ionoscloud.RequestsApi(api)
    for name in "abc":
        body = ionoscloud.DatacenterPost(
            properties=ionoscloud.DatacenterPropertiesPost(name, location="de/txl")
        )
        made, status, headers = centers.datacenters_post_with_http_info(body)
        assert (status, made.metadata.state) == (202, "BUSY")
        api.wait_for_completion(headers["Location"].split("/")[-2])

    first, second = (centers.datacenters_get(depth=1, offset=offset) for offset in (0, 2))
    assert [item.properties.name for item in first.items + second.items] == ["a", "b", "c"]
    assert first.links.next and not second.links.next
    logged = requests.requests_get(depth=2, filter_method="POST").items[0]
    assert logged.metadata.request_status.metadata.targets[0].target.id == first.items[0].id

    cloud.failures.append("It is protected")
    headers = centers.datacenters_delete_with_http_info(made.id)[2]
    with pytest.raises(ionoscloud.exceptions.ApiFailedRequest, match="It is protected"):
        api.wait_for_completion(headers["Location"].split("/")[-2])
    with pytest.raises(ionoscloud.ApiException, match="404"):
        centers.datacenters_find_by_id("none")


def test_kubernetes(cloud):
    api = ionoscloud.KubernetesApi(client(ionoscloud, cloud))
    made = api.k8s_post(
        ionoscloud.KubernetesClusterForPost(properties=ionoscloud.KubernetesClusterPropertiesForPost("a"))
    )
    assert [api.k8s_find_by_cluster_id(made.id).metadata.state for _ in range(2)] == ["DEPLOYING", "ACTIVE"]


def test_postgres(cloud):
    api = client(postgres, cloud)
    properties = postgres.CreateClusterProperties(
        *("15", 1, 1, 2048, 20480, "HDD", [postgres.Connection("dc", "1", "192.168.1.100/24")], "de/txl"),
        display_name="a",
        credentials=postgres.DBUser("admin", "first-password"),
        synchronization_mode="ASYNCHRONOUS",
    )
    made = postgres.ClustersApi(api).clusters_post(postgres.CreateClusterRequest(properties=properties))
    assert postgres.ClustersApi(api).clusters_get().items[0].metadata.state == "BUSY"
    assert postgres.UsersApi(api).users_get(made.id, "admin").properties.password is None


def test_mongo(cloud):
    api = mongo.ClustersApi(client(mongo, cloud))
    connection = mongo.Connection("dc", "1", ["192.168.1.100/24"])
    properties = mongo.CreateClusterProperties("t", "6.0", 1, [connection], "de/txl", "a")
    made = api.clusters_post(mongo.CreateClusterRequest(properties=properties))
    assert api.clusters_find_by_id(made.id).properties.connection_string.startswith("mongodb+srv://")


def test_data_platform(cloud):
    api = platform.DataPlatformClusterApi(client(platform, cloud))
    properties = platform.CreateClusterProperties("main", "23.11", "d" * 32)
    made = api.create_cluster(platform.CreateClusterRequest(properties))
    assert [item.id for item in api.get_clusters().items] == [made.id]


@pytest.mark.parametrize(
    ("properties", "complaint"),
    [
        ({"size": 1}, "location"),
        ({"location": "de/txl", "size": "1"}, "size must be a int"),
        ({"location": "de/txl", "size": 1, "colour": "red"}, "colour is unknown"),
    ],
)
def test_a_request_that_departs_from_the_models_is_refused(cloud, properties, complaint):
    reply = httpx.post(
        cloud.url + "/cloudapi/v6/ipblocks",
        json={"properties": properties},
        headers={"Authorization": f"Bearer {TOKEN}"},
        trust_env=False,
    )
    assert reply.status_code == 422
    assert complaint in cloud.violations.pop()
