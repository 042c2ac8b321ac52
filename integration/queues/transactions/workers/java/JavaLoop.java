import java.time.Duration;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.consumer.CommitFailedException;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** The consume-transform-produce loop, under KIP-848. test_stock_loops.py describes the job. */
public class JavaLoop {
    static final Map<String, String> ENV = System.getenv();

    static void work(String name) throws InterruptedException {
        var consumer = new KafkaConsumer<>(
            Map.<String, Object>of("bootstrap.servers", ENV.get("BOOTSTRAP"), "group.id", ENV.get("GROUP"),
                "group.protocol", "consumer", "enable.auto.commit", false),
            new StringDeserializer(), new StringDeserializer());
        var producer = new KafkaProducer<>(
            Map.<String, Object>of("bootstrap.servers", ENV.get("BOOTSTRAP"), "transactional.id", name,
                "transaction.timeout.ms", 10000),
            new StringSerializer(), new StringSerializer());
        consumer.subscribe(List.of(ENV.get("TOPIC") + ".queue"));
        producer.initTransactions();
        while (true) {
            var records = consumer.poll(Duration.ofSeconds(1));
            if (records.isEmpty()) {
                continue;
            }
            boolean fails = false;
            producer.beginTransaction();
            for (var record : records) {
                Thread.sleep(10);
                producer.send(new ProducerRecord<>(ENV.get("OUTPUT"), name, record.value()));
                String deliveries = new String(record.headers().lastHeader("holdfast-deliveries").value());
                fails |= record.value().startsWith("abort") && deliveries.equals("1");
            }
            try {
                producer.sendOffsetsToTransaction(records.nextOffsets(), consumer.groupMetadata());
            } catch (CommitFailedException lost) {
                fails = true;
            }
            if (!fails) {
                producer.commitTransaction();
                continue;
            }
            producer.abortTransaction();
            consumer.committed(consumer.assignment()).forEach(consumer::seek);
        }
    }

    public static void main(String[] arguments) {
        for (int i = 0; i < 3; i++) {
            String name = ENV.get("GROUP") + "-" + i;
            new Thread(() -> {
                try {
                    work(name);
                } catch (InterruptedException | RuntimeException failure) {
                    failure.printStackTrace();
                    Runtime.getRuntime().halt(1);
                }
            }).start();
        }
    }
}
