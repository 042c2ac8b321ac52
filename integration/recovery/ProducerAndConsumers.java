import java.time.Duration;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/**
 * BOOTSTRAP TOPIC...: a producer, and a consumer of each group protocol, none of which is ever made
 * anew. It prints each acknowledgement and each record that it reads, until its input ends.
 */
public class ProducerAndConsumers {
    public static void main(String[] arguments) throws Exception {
        String bootstrap = arguments[0];
        List<String> topics = List.of(arguments).subList(1, arguments.length);
        start(() -> consume(bootstrap, topics, "classic"));
        start(() -> consume(bootstrap, topics, "consumer"));
        var text = new StringSerializer();
        var producer = new KafkaProducer<>(Map.of("bootstrap.servers", bootstrap), text, text);
        for (String topic : topics) {
            start(() -> produce(producer, topic));
        }
        System.in.read();
        Runtime.getRuntime().halt(0);
    }

    static void start(Runnable work) {
        var thread = new Thread(work);
        thread.setUncaughtExceptionHandler((t, error) -> System.out.println("died " + error));
        thread.start();
    }

    static void produce(KafkaProducer<String, String> producer, String topic) {
        for (int n = 0; ; n++) {
            String key = "k" + n % 7;
            String value = topic + "-java-" + n;
            producer.send(new ProducerRecord<>(topic, key, value), (sent, error) -> {
                if (error == null) {
                    System.out.println(
                        "acked java " + topic + " " + key + " " + sent.partition() + " " + value);
                }
            });
            java.util.concurrent.locks.LockSupport.parkNanos(200_000_000);
        }
    }

    static void consume(String bootstrap, List<String> topics, String protocol) {
        String group = "java-" + protocol;
        Map<String, Object> config = Map.of(
            "bootstrap.servers", bootstrap, "group.id", group, "group.protocol", protocol,
            "auto.offset.reset", "earliest", "auto.commit.interval.ms", 500);
        var text = new StringDeserializer();
        var consumer = new KafkaConsumer<>(config, text, text);
        consumer.subscribe(topics);
        while (true) {
            for (var record : consumer.poll(Duration.ofMillis(500))) {
                System.out.println("read " + group + " " + record.topic() + " " + record.key() + " "
                    + record.partition() + " " + record.value());
            }
        }
    }
}
