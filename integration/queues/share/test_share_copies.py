"""A share consumer that publishes a delivery again, with its headers."""

from confluent_kafka import AcknowledgeType, Producer, ShareConsumer

from integration.harness import wait_until


def test_a_copy_of_a_delivery_is_no_duplicate(kafka, server, new_topic, group):
    topic = new_topic()
    producer = Producer({**kafka.client_config(), "enable.idempotence": True})
    for value in b"job", b"twin":
        producer.produce(topic, value, headers={"holdfast-id": "x"})
    producer.produce(topic, b"plain", headers={"kind": "other"})
    assert producer.flush(60) == 0
    settings = {"group.id": group, "share.acknowledgement.mode": "explicit"}
    consumer = ShareConsumer({"bootstrap.servers": server.bootstrap, **settings})
    consumer.subscribe([topic])
    received = {}

    def has_copy():
        for message in consumer.poll(0.2):
            received[message.value()] = message.headers()
            if message.value() == b"job":
                producer.produce(topic, b"copy", headers=message.headers())
                assert producer.flush(60) == 0
            consumer.acknowledge(message, AcknowledgeType.ACCEPT)
        return b"copy" in received

    try:
        wait_until(has_copy, "the copy", interval=0)
    finally:
        consumer.close()
    assert received.keys() == {b"job", b"plain", b"copy"}
    assert received[b"plain"] == [("kind", b"other")]
