import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.consumer.KafkaShareConsumer;
import org.apache.kafka.common.serialization.StringDeserializer;

/**
 * TOPIC SETTING=VALUE...: a share consumer that acknowledges implicitly, by its next poll. A job is
 * the seconds that it takes. It prints each as it begins.
 */
public class ShareWorker {
    public static void main(String[] arguments) throws InterruptedException {
        Map<String, Object> config = new HashMap<>();
        for (String setting : List.of(arguments).subList(1, arguments.length)) {
            config.put(setting.split("=")[0], setting.split("=")[1]);
        }
        var consumer = new KafkaShareConsumer<>(config, new StringDeserializer(), new StringDeserializer());
        consumer.subscribe(List.of(arguments[0]));
        while (true) {
            for (var job : consumer.poll(Duration.ofMillis(200))) {
                System.out.println(job.value());
                Thread.sleep(Long.parseLong(job.value()) * 1000);
            }
        }
    }
}
