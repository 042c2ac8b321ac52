import com.fasterxml.jackson.databind.JsonNode;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.AlterConfigOp;
import org.apache.kafka.clients.admin.ConfigEntry;
import org.apache.kafka.clients.admin.GroupListing;
import org.apache.kafka.clients.admin.NewPartitions;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.admin.RecordsToDelete;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.config.ConfigResource;

final class Administering {
    private final Admin client;

    Administering(Map<String, Object> config) {
        client = Admin.create(config);
    }

    private static String topic(JsonNode call) {
        return call.get("topic").asText();
    }

    private static ConfigResource resource(JsonNode call) {
        return new ConfigResource(ConfigResource.Type.TOPIC, topic(call));
    }

    Map<Integer, String> brokers(JsonNode call) throws Exception {
        var addresses = new HashMap<Integer, String>();
        client.describeCluster().nodes().get().forEach(node -> addresses.put(node.id(), node.host() + ":" + node.port()));
        return addresses;
    }

    void createTopic(JsonNode call) throws Exception {
        client.createTopics(List.of(new NewTopic(topic(call), call.get("partitions").asInt(), (short) 1))).all().get();
    }

    int countPartitions(JsonNode call) throws Exception {
        return client.describeTopics(List.of(topic(call))).allTopicNames().get().get(topic(call)).partitions().size();
    }

    void addPartitions(JsonNode call) throws Exception {
        client.createPartitions(Map.of(topic(call), NewPartitions.increaseTo(call.get("partitions").asInt()))).all().get();
    }

    void setConfig(JsonNode call) throws Exception {
        var entry = new ConfigEntry(call.get("key").asText(), call.get("value").asText());
        var change = new AlterConfigOp(entry, AlterConfigOp.OpType.SET);
        client.incrementalAlterConfigs(Map.of(resource(call), List.of(change))).all().get();
    }

    String getConfig(JsonNode call) throws Exception {
        var config = client.describeConfigs(List.of(resource(call))).all().get().get(resource(call));
        return config.get(call.get("key").asText()).value();
    }

    void deleteTopic(JsonNode call) throws Exception {
        client.deleteTopics(List.of(topic(call))).all().get();
    }

    void deleteRecords(JsonNode call) throws Exception {
        var before = RecordsToDelete.beforeOffset(call.get("offset").asLong());
        client.deleteRecords(Map.of(new TopicPartition(topic(call), 0), before)).all().get();
    }

    List<String> groups(JsonNode call) throws Exception {
        return client.listGroups().all().get().stream().map(GroupListing::groupId).toList();
    }

    long groupOffset(JsonNode call) throws Exception {
        var offsets = client.listConsumerGroupOffsets(call.get("group").asText()).partitionsToOffsetAndMetadata().get();
        return offsets.get(new TopicPartition(topic(call), 0)).offset();
    }

    void deleteGroup(JsonNode call) throws Exception {
        client.deleteConsumerGroups(List.of(call.get("group").asText())).all().get();
    }

    void close(JsonNode call) {
        client.close();
    }
}
