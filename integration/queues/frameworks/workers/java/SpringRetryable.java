import org.apache.kafka.common.serialization.StringSerializer;
import org.springframework.context.annotation.Bean;
import org.springframework.kafka.annotation.EnableKafka;
import org.springframework.kafka.annotation.KafkaListener;
import org.springframework.kafka.annotation.RetryableTopic;
import org.springframework.kafka.config.ConcurrentKafkaListenerContainerFactory;
import org.springframework.kafka.core.DefaultKafkaProducerFactory;
import org.springframework.kafka.core.KafkaAdmin;
import org.springframework.kafka.core.KafkaTemplate;
import org.springframework.scheduling.concurrent.ThreadPoolTaskScheduler;

/** Its beans are those that Spring Boot would supply. */
@EnableKafka
public class SpringRetryable {
    @RetryableTopic
    @KafkaListener(topics = "${TOPIC}.queue", groupId = "${GROUP}")
    void work(String job) throws InterruptedException {
        Job.run(job);
    }

    @Bean
    static ConcurrentKafkaListenerContainerFactory<String, String> kafkaListenerContainerFactory() {
        return new SpringDefault().kafkaListenerContainerFactory();
    }

    @Bean
    static KafkaTemplate<String, String> kafkaTemplate() {
        return new KafkaTemplate<>(
            new DefaultKafkaProducerFactory<>(Job.KAFKA, StringSerializer::new, StringSerializer::new));
    }

    @Bean
    static KafkaAdmin kafkaAdmin() {
        return new KafkaAdmin(Job.KAFKA);
    }

    @Bean
    static ThreadPoolTaskScheduler taskScheduler() {
        return new ThreadPoolTaskScheduler();
    }

    public static void main(String[] arguments) {
        Job.start(SpringRetryable.class);
    }
}
