"""Where holdfast's structs differ from Kafka's messages. views.py has the rules.

A key is a function of proxy/wire, or the start of the names of several.
"""

from collections.abc import Mapping

from oracle import Node
from views import Shape

# Where a function's name does not start with its API's.
APIS: Mapping[str, str] = {}


def asks_for_all_topics(request: Node) -> bool:
    topics = request.take("topics")
    return topics is None or not (topics or request.present["topics"]["nullable"])


SHAPES: Mapping[str, Shape] = {
    "metadata_request": Shape(
        {"all_topics": asks_for_all_topics, "id": "topic_id"}, null_is_empty=["topics"]
    ),
    "sasl_authenticate": Shape({"token": "auth_bytes"}),
    "sasl_handshake_response": Shape({"error_message": None, "token": None}),
}
