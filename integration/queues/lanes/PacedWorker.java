import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.concurrent.locks.LockSupport;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;

/**
 * BOOTSTRAP GROUP TOPIC PROTOCOL JOB_MS SECONDS: a worker with default settings. For each job, it
 * prints when it began and ended, in seconds since the consumer was made.
 */
public class PacedWorker {
    public static void main(String[] arguments) {
        Map<String, Object> config = Map.of(
            "bootstrap.servers", arguments[0], "group.id", arguments[1], "group.protocol", arguments[3]);
        long jobNanos = Long.parseLong(arguments[4]) * 1_000_000;
        long limitNanos = Long.parseLong(arguments[5]) * 1_000_000_000;
        var jobs = new StringBuilder();
        var bytes = new ByteArrayDeserializer();
        try (var consumer = new KafkaConsumer<>(config, bytes, bytes)) {
            long start = System.nanoTime();
            consumer.subscribe(List.of(arguments[2] + ".queue"));
            while (System.nanoTime() - start < limitNanos) {
                for (int left = consumer.poll(Duration.ofMillis(100)).count(); left > 0; left--) {
                    jobs.append((System.nanoTime() - start) / 1e9).append(' ');
                    LockSupport.parkNanos(jobNanos);
                    jobs.append((System.nanoTime() - start) / 1e9).append('\n');
                }
            }
        }
        System.out.print(jobs);
    }
}
