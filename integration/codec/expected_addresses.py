"""What must become of the addresses in a response, worked out on Kafka's reading of it."""

from typing import Any

from integration.codec.oracle import Layout, Node

COORDINATOR_NOT_AVAILABLE = 15
ENDPOINT_TYPE_BROKERS = 1


def holds_address(layout: Layout) -> bool:
    """A structure with a port is an address, wherever a release of Kafka may put one."""
    fields = layout.get("fields", {})
    inner = [layout["items"]] if "items" in layout else fields.values()
    return "port" in fields or any(map(holds_address, inner))


def advertised(node_id: int) -> tuple[bytes, int] | None:
    """The test's address map. A third of the brokers have no place in it."""
    if node_id < 0 or node_id % 3 == 2:
        return None
    return b"relay-%d.example" % node_id, 1 + node_id % 60000


def rewrite_list(brokers: list[Node], reachable: bool = True) -> None:
    kept = []
    for broker in brokers:
        address = advertised(broker["broker_id" if "broker_id" in broker else "node_id"])
        if address and reachable:
            broker["host"], broker["port"] = address
            kept.append(broker)
    brokers[:] = kept


def rewrite_coordinator(coordinator: Node, message: Any) -> None:
    """`message` is what holdfast says when it has no address to give."""
    if not coordinator["host"]:
        return
    if address := advertised(coordinator["node_id"]):
        coordinator["host"], coordinator["port"] = address
        return
    coordinator.update(node_id=-1, host=b"", port=-1)
    if coordinator["error_code"] == 0:
        coordinator["error_code"] = COORDINATOR_NOT_AVAILABLE
        if "error_message" in coordinator.present:
            assert b"holdfast" in message
            coordinator["error_message"] = message


def rewrite(api: str, response: Node, got: Node) -> None:
    """Changes `response` into what a client should get."""
    if api == "FindCoordinator":
        pairs = zip([response, *response["coordinators"]], [got, *got["coordinators"]], strict=True)
        for coordinator, rewritten in pairs:
            rewrite_coordinator(coordinator, rewritten["error_message"])
    elif api == "DescribeQuorum":
        for node in response["nodes"]:
            node["listeners"] = []
    elif "brokers" in response:
        of_brokers = response.get("endpoint_type", ENDPOINT_TYPE_BROKERS) == ENDPOINT_TYPE_BROKERS
        rewrite_list(response["brokers"], of_brokers)
    else:
        rewrite_list(response["node_endpoints"])
