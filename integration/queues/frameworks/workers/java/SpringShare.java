import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.springframework.context.annotation.Bean;
import org.springframework.kafka.annotation.EnableKafka;
import org.springframework.kafka.annotation.KafkaListener;
import org.springframework.kafka.config.ShareKafkaListenerContainerFactory;
import org.springframework.kafka.core.DefaultShareConsumerFactory;

@EnableKafka
public class SpringShare {
    @KafkaListener(topics = "${TOPIC}", groupId = "${GROUP}", containerFactory = "shareFactory")
    void work(ConsumerRecord<String, String> job) throws InterruptedException {
        Job.run(job.value());
    }

    @Bean
    ShareKafkaListenerContainerFactory<String, String> shareFactory() {
        return new ShareKafkaListenerContainerFactory<>(
            new DefaultShareConsumerFactory<>(Job.KAFKA, StringDeserializer::new, StringDeserializer::new));
    }

    public static void main(String[] arguments) {
        Job.start(SpringShare.class);
    }
}
