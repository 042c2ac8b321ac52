import com.fasterxml.jackson.databind.JsonNode;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.consumer.AcknowledgeType;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.ConsumerRecords;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.KafkaShareConsumer;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.StringDeserializer;

final class Consuming {
    private static final int POLL_WAIT_MS = 200;
    private static final int HEARTBEAT_INTERVAL_MS = 500;

    final KafkaConsumer<String, String> client;

    record Received(String topic, int partition, long offset, String key, String value,
                    List<List<String>> headers, Short deliveries) {}

    Consuming(Map<String, Object> config, JsonNode call) {
        String protocol = call.get("protocol").asText();
        config.put("group.protocol", protocol);
        config.put("group.instance.id", call.get("instance_id").textValue());
        config.put("enable.auto.commit", call.get("auto_commit").asBoolean());
        config.put("auto.offset.reset", call.get("reset").asText());
        config.put("isolation.level", "read_committed");
        if (protocol.equals("classic")) {
            config.put("heartbeat.interval.ms", HEARTBEAT_INTERVAL_MS);
        }
        client = new KafkaConsumer<>(inGroup(config, call));
        client.subscribe(topics(call));
    }

    private static Map<String, Object> inGroup(Map<String, Object> config, JsonNode call) {
        config.put("group.id", call.get("group").asText());
        config.put("fetch.max.wait.ms", POLL_WAIT_MS);
        config.put("key.deserializer", StringDeserializer.class);
        config.put("value.deserializer", StringDeserializer.class);
        return config;
    }

    private static List<String> topics(JsonNode call) {
        var topics = new ArrayList<String>();
        call.get("topics").forEach(topic -> topics.add(topic.asText()));
        return topics;
    }

    private static List<Received> received(ConsumerRecords<String, String> records) {
        var all = new ArrayList<Received>();
        for (var r : records) {
            var headers = new ArrayList<List<String>>();
            r.headers().forEach(h -> headers.add(List.of(h.key(), new String(h.value(), StandardCharsets.UTF_8))));
            all.add(new Received(r.topic(), r.partition(), r.offset(), r.key(), r.value(), headers,
                r.deliveryCount().orElse(null)));
        }
        return all;
    }

    static Map<TopicPartition, OffsetAndMetadata> position(JsonNode call) {
        return Map.of(new TopicPartition(call.get("topic").asText(), call.get("partition").asInt()),
            new OffsetAndMetadata(call.get("offset").asLong(), call.path("metadata").asText()));
    }

    List<Received> poll(JsonNode call) {
        return received(client.poll(Duration.ofMillis(POLL_WAIT_MS)));
    }

    void commit(JsonNode call) {
        client.commitSync(position(call));
    }

    void close(JsonNode call) {
        client.close();
    }

    static final class Shared {
        private final KafkaShareConsumer<String, String> client;
        private ConsumerRecords<String, String> polled;

        Shared(Map<String, Object> config, JsonNode call) {
            config.put("share.acknowledgement.mode", "explicit");
            client = new KafkaShareConsumer<>(inGroup(config, call));
            client.subscribe(topics(call));
        }

        List<Received> poll(JsonNode call) {
            polled = client.poll(Duration.ofMillis(POLL_WAIT_MS));
            return received(polled);
        }

        void acknowledge(JsonNode call) {
            var verdicts = call.get("verdicts").iterator();
            for (ConsumerRecord<String, String> record : polled) {
                client.acknowledge(record, AcknowledgeType.valueOf(verdicts.next().asText().toUpperCase()));
            }
            for (var failure : client.commitSync().values()) {
                if (failure.isPresent()) {
                    throw failure.get();
                }
            }
        }

        void close(JsonNode call) {
            client.close();
        }
    }
}
