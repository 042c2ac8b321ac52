import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.HashMap;
import java.util.Map;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.clients.producer.RecordMetadata;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/** A producer of Kafka's own client: JavaProducer TEXT_FILE. producers.py describes its commands. */
public class JavaProducer {
    private static final int KEY_BYTES = 20;

    private final KafkaProducer<byte[], byte[]> client;
    private final String topic;
    private final int size;

    JavaProducer(String address, String topic, String acks, int size, boolean isSingle, String codec) {
        Map<String, Object> config = new HashMap<>(Map.of(
                "bootstrap.servers", address, "acks", acks, "enable.idempotence", false, "compression.type", codec));
        if (isSingle) {
            config.putAll(Map.of("batch.size", 0, "linger.ms", 0));
        }
        this.client = new KafkaProducer<>(config, new ByteArraySerializer(), new ByteArraySerializer());
        this.topic = topic;
        this.size = size;
    }

    /** String.format would cost more than the client does. */
    static byte[] key(long number) {
        byte[] digits = new byte[KEY_BYTES];
        for (int i = KEY_BYTES - 1; i >= 0; i--, number /= 10) {
            digits[i] = (byte) ('0' + number % 10);
        }
        return digits;
    }

    static void onCompletion(RecordMetadata metadata, Exception error) {
        if (error != null) {
            error.printStackTrace();
            Runtime.getRuntime().halt(1);
        }
    }

    void send(long first, long count, byte[] text) {
        for (long number = first; number < first + count; number++) {
            int start = (int) (number * size % (text.length - size));
            byte[] value = Arrays.copyOfRange(text, start, start + size);
            client.send(new ProducerRecord<>(topic, key(number), value), JavaProducer::onCompletion);
        }
        client.flush();
    }

    public static void main(String[] arguments) throws IOException {
        byte[] text = Files.readAllBytes(Path.of(arguments[0]));
        BufferedReader lines = new BufferedReader(new InputStreamReader(System.in));
        JavaProducer current = null;
        for (String line; (line = lines.readLine()) != null; System.out.println("ok")) {
            String[] words = line.split(" ");
            switch (words[0]) {
                case "open" -> current = new JavaProducer(
                        words[1], words[2], words[3], Integer.parseInt(words[4]), words[5].equals("1"), words[6]);
                case "send" -> current.send(Long.parseLong(words[1]), Long.parseLong(words[2]), text);
                default -> current.client.close();
            }
        }
    }
}
