import java.io.FileReader;
import java.util.List;
import java.util.Properties;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Grouped;
import org.apache.kafka.streams.kstream.Produced;

/** WordCount PROPERTIES FROM TO: has a repartition topic and a changelog, and runs until its input closes. */
public final class WordCount {
    public static void main(String[] arguments) throws Exception {
        var properties = new Properties();
        properties.load(new FileReader(arguments[0]));
        var text = Serdes.String();
        var builder = new StreamsBuilder();
        builder.stream(arguments[1], Consumed.with(text, text))
            .flatMapValues(line -> List.of(line.split(" ")))
            .groupBy((key, word) -> word, Grouped.with("words", text, text))
            .count()
            .toStream()
            .mapValues((word, count) -> word + "=" + count)
            .to(arguments[2], Produced.with(text, text));
        try (var streams = new KafkaStreams(builder.build(), properties)) {
            streams.start();
            System.in.readAllBytes();
        }
    }
}
