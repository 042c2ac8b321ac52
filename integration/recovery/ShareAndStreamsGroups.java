import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import org.apache.kafka.clients.consumer.KafkaShareConsumer;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Consumed;

/**
 * BOOTSTRAP STATE_DIR TOPIC OTHER: a streams group that reads TOPIC in transactions, and a share
 * group that reads both. It prints each record that either reads, until its input ends.
 */
public class ShareAndStreamsGroups {
    public static void main(String[] arguments) throws Exception {
        var builder = new StreamsBuilder();
        builder.stream(arguments[2], Consumed.with(Serdes.String(), Serdes.String()))
            .foreach((key, value) -> System.out.println("streamers " + value));
        var config = new Properties();
        config.putAll(Map.of(
            "bootstrap.servers", arguments[0], "state.dir", arguments[1],
            "application.id", "streamers", "group.protocol", "streams",
            "processing.guarantee", "exactly_once_v2", "enable.metrics.push", false));
        new KafkaStreams(builder.build(), config).start();
        new Thread(() -> share(arguments[0], List.of(arguments[2], arguments[3]))).start();
        System.in.read();
        Runtime.getRuntime().halt(0);
    }

    static void share(String bootstrap, List<String> topics) {
        Map<String, Object> config = Map.of("bootstrap.servers", bootstrap, "group.id", "sharers");
        var text = new StringDeserializer();
        var consumer = new KafkaShareConsumer<>(config, text, text);
        consumer.subscribe(topics);
        while (true) {
            for (var record : consumer.poll(Duration.ofMillis(500))) {
                System.out.println("sharers " + record.value());
            }
        }
    }
}
