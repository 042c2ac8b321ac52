import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.ArrayList;
import java.util.BitSet;
import java.util.List;
import java.util.Map;
import java.util.concurrent.atomic.AtomicLong;
import org.apache.kafka.clients.consumer.KafkaShareConsumer;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;

/** Kafka's own share consumers, with no settings. queue_clients.py describes the commands. */
public class JavaShareWorkers {
    private final long records;
    private final AtomicLong done = new AtomicLong();
    private final BitSet seen = new BitSet();
    private volatile long earlyNs, lateNs; // when a tenth and nine tenths were done

    JavaShareWorkers(long records) {
        this.records = records;
    }

    static void fail(Throwable error) {
        error.printStackTrace();
        Runtime.getRuntime().halt(1);
    }

    void count(long polled) {
        long after = done.addAndGet(polled), before = after - polled, tenth = records / 10;
        if (before < tenth && tenth <= after) {
            earlyNs = System.nanoTime();
        }
        if (before < records - tenth && records - tenth <= after) {
            lateNs = System.nanoTime();
        }
    }

    void work(KafkaShareConsumer<byte[], byte[]> consumer, String topic) {
        BitSet own = new BitSet();
        consumer.setAcknowledgementCommitCallback((offsets, error) -> {
            if (error != null) {
                fail(error);
            }
        });
        consumer.subscribe(List.of(topic));
        while (done.get() < records) {
            var polled = consumer.poll(Duration.ofMillis(100));
            polled.forEach(record -> own.set((int) ByteBuffer.wrap(record.value()).getLong()));
            count(polled.count());
        }
        consumer.commitSync().values().forEach(error -> error.ifPresent(JavaShareWorkers::fail));
        consumer.close();
        synchronized (seen) {
            seen.or(own);
        }
    }

    void drain(String address, String topic, String group, int workers) throws InterruptedException {
        Map<String, Object> config = Map.of("bootstrap.servers", address, "group.id", group);
        List<Thread> threads = new ArrayList<>();
        for (int i = 0; i < workers; i++) {
            var consumer = new KafkaShareConsumer<>(config, new ByteArrayDeserializer(), new ByteArrayDeserializer());
            threads.add(new Thread(() -> work(consumer, topic)));
        }
        System.out.println("ready");
        threads.forEach(Thread::start);
        for (Thread thread : threads) {
            thread.join();
        }
        long rate = (long) ((records - records / 10 * 2) * 1e9 / Math.max(lateNs - earlyNs, 1));
        System.out.println("{\"done\": " + seen.cardinality() + ", \"repeats\": " + (done.get() - seen.cardinality())
                + ", \"rate\": " + rate + ", \"steady_rate\": " + rate + "}");
    }

    public static void main(String[] arguments) throws Exception {
        Thread.setDefaultUncaughtExceptionHandler((thread, error) -> fail(error));
        BufferedReader lines = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = lines.readLine()) != null; ) {
            String[] words = line.split(" ");
            new JavaShareWorkers(Long.parseLong(words[4])).drain(words[0], words[1], words[2], Integer.parseInt(words[3]));
        }
    }
}
