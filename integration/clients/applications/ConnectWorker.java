import java.util.ArrayList;
import java.util.Collection;
import java.util.List;
import java.util.Map;
import org.apache.kafka.common.config.ConfigDef;
import org.apache.kafka.connect.cli.ConnectDistributed;
import org.apache.kafka.connect.connector.Task;
import org.apache.kafka.connect.data.Schema;
import org.apache.kafka.connect.sink.SinkConnector;
import org.apache.kafka.connect.sink.SinkRecord;
import org.apache.kafka.connect.sink.SinkTask;
import org.apache.kafka.connect.source.SourceConnector;
import org.apache.kafka.connect.source.SourceRecord;
import org.apache.kafka.connect.source.SourceTask;

/** Kafka's distributed worker, with a source that counts up to `last` and a sink that prints. */
public final class ConnectWorker {
    public static void main(String[] arguments) {
        ConnectDistributed.main(arguments);
    }

    public static final class Counter extends SourceConnector {
        private Map<String, String> settings;

        @Override public String version() { return "1"; }
        @Override public ConfigDef config() { return new ConfigDef(); }
        @Override public Class<? extends Task> taskClass() { return Counting.class; }
        @Override public List<Map<String, String>> taskConfigs(int most) { return List.of(settings); }
        @Override public void start(Map<String, String> given) { settings = given; }
        @Override public void stop() {}
    }

    public static final class Counting extends SourceTask {
        private static final Map<String, String> ORIGIN = Map.of("origin", "counter");
        private String topic;
        private long count;
        private long last;

        @Override public String version() { return "1"; }
        @Override public void stop() {}

        @Override
        public void start(Map<String, String> settings) {
            var stored = context.offsetStorageReader().offset(ORIGIN);
            count = stored == null ? 0 : (Long) stored.get("count");
            last = Long.parseLong(settings.get("last"));
            topic = settings.get("topic");
        }

        @Override
        public List<SourceRecord> poll() throws InterruptedException {
            Thread.sleep(100);
            var records = new ArrayList<SourceRecord>();
            while (count < last) {
                count++;
                records.add(new SourceRecord(ORIGIN, Map.of("count", count), topic, Schema.STRING_SCHEMA, "" + count));
            }
            return records;
        }
    }

    public static final class Printer extends SinkConnector {
        @Override public String version() { return "1"; }
        @Override public ConfigDef config() { return new ConfigDef(); }
        @Override public Class<? extends Task> taskClass() { return Printing.class; }
        @Override public List<Map<String, String>> taskConfigs(int most) { return List.of(Map.of()); }
        @Override public void start(Map<String, String> given) {}
        @Override public void stop() {}
    }

    public static final class Printing extends SinkTask {
        @Override public String version() { return "1"; }
        @Override public void start(Map<String, String> settings) {}
        @Override public void stop() {}

        @Override
        public void put(Collection<SinkRecord> records) {
            records.forEach(record -> System.out.println(record.value()));
        }
    }
}
