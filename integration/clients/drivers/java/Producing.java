import com.fasterxml.jackson.databind.JsonNode;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Future;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.clients.producer.RecordMetadata;
import org.apache.kafka.common.serialization.StringSerializer;

final class Producing {
    private final KafkaProducer<String, String> client;
    private final Consuming source;

    Producing(Map<String, Object> config, JsonNode call, Consuming source) {
        boolean transactional = call.hasNonNull("transactional_id");
        config.put("compression.type", call.get("compression").asText());
        config.put("acks", call.get("acks").asText());
        config.put("enable.idempotence", call.get("idempotent").asBoolean());
        if (transactional) {
            config.put("transactional.id", call.get("transactional_id").asText());
        }
        this.client = new KafkaProducer<>(config, new StringSerializer(), new StringSerializer());
        this.source = source;
        if (transactional) {
            client.initTransactions();
        }
    }

    List<Long> send(JsonNode call) throws Exception {
        var futures = new ArrayList<Future<RecordMetadata>>();
        for (JsonNode given : call.get("records")) {
            var record = new ProducerRecord<>(call.get("topic").asText(), given.get("partition").asInt(),
                given.get("key").textValue(), given.get("value").textValue());
            for (JsonNode header : given.get("headers")) {
                record.headers().add(header.get(0).asText(), header.get(1).asText().getBytes(StandardCharsets.UTF_8));
            }
            futures.add(client.send(record));
        }
        var offsets = new ArrayList<Long>();
        for (var future : futures) {
            offsets.add(future.get().offset());
        }
        return offsets;
    }

    void begin(JsonNode call) {
        client.beginTransaction();
    }

    void sendOffsets(JsonNode call) {
        client.sendOffsetsToTransaction(Consuming.position(call), source.client.groupMetadata());
    }

    void commit(JsonNode call) {
        client.commitTransaction();
    }

    void abort(JsonNode call) {
        client.abortTransaction();
    }

    void close(JsonNode call) {
        client.close();
    }
}
