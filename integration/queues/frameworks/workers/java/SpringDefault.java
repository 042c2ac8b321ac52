import org.apache.kafka.common.serialization.StringDeserializer;
import org.springframework.context.annotation.Bean;
import org.springframework.kafka.annotation.EnableKafka;
import org.springframework.kafka.annotation.KafkaListener;
import org.springframework.kafka.config.ConcurrentKafkaListenerContainerFactory;
import org.springframework.kafka.core.DefaultKafkaConsumerFactory;

@EnableKafka
public class SpringDefault {
    @KafkaListener(topics = "${TOPIC}.queue", groupId = "${GROUP}")
    void work(String job) throws InterruptedException {
        Job.run(job);
    }

    @Bean
    ConcurrentKafkaListenerContainerFactory<String, String> kafkaListenerContainerFactory() {
        var factory = new ConcurrentKafkaListenerContainerFactory<String, String>();
        factory.setConsumerFactory(
            new DefaultKafkaConsumerFactory<>(Job.KAFKA, StringDeserializer::new, StringDeserializer::new));
        return factory;
    }

    public static void main(String[] arguments) {
        Job.start(SpringDefault.class);
    }
}
