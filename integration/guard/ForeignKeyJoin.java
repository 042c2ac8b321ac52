import java.util.Properties;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.KTable;
import org.apache.kafka.streams.kstream.TableJoined;

/** Has every kind of topic that Streams purges. Runs until its standard input ends. */
public final class ForeignKeyJoin {
    public static void main(String[] arguments) throws Exception {
        var settings = new Properties();
        settings.put("bootstrap.servers", arguments[0]);
        settings.put("application.id", arguments[1]);
        settings.put("state.dir", arguments[2]);
        settings.put("default.key.serde", Serdes.StringSerde.class);
        settings.put("default.value.serde", Serdes.StringSerde.class);
        settings.put("dsl.store.suppliers.class",
                "org.apache.kafka.streams.state.BuiltInDslStoreSuppliers$InMemoryDslStoreSuppliers");
        settings.put("statestore.cache.max.bytes", 0);
        settings.put("commit.interval.ms", 200);
        settings.put("repartition.purge.interval.ms", 200);

        var builder = new StreamsBuilder();
        KTable<String, String> orders =
                builder.<String, String>stream(arguments[3]).selectKey((key, value) -> value).toTable();
        KTable<String, String> customers = orders.mapValues(value -> value);
        orders.join(customers, value -> value, (order, customer) -> order);
        orders.join(customers, value -> value, (order, customer) -> order, TableJoined.as("named"));

        try (var streams = new KafkaStreams(builder.build(), settings)) {
            streams.start();
            System.in.readAllBytes();
        }
    }
}
