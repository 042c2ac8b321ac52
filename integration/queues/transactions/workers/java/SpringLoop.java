import java.util.Map;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;
import org.springframework.context.annotation.AnnotationConfigApplicationContext;
import org.springframework.context.annotation.Bean;
import org.springframework.kafka.annotation.EnableKafka;
import org.springframework.kafka.annotation.KafkaListener;
import org.springframework.kafka.config.ConcurrentKafkaListenerContainerFactory;
import org.springframework.kafka.core.DefaultKafkaConsumerFactory;
import org.springframework.kafka.core.DefaultKafkaProducerFactory;
import org.springframework.kafka.core.KafkaTemplate;
import org.springframework.kafka.transaction.KafkaTransactionManager;
import org.springframework.messaging.handler.annotation.Header;

/** Spring's transactional listener. test_stock_loops.py describes the job. */
@EnableKafka
public class SpringLoop {
    static final Map<String, String> ENV = System.getenv();

    final DefaultKafkaProducerFactory<String, String> producers = new DefaultKafkaProducerFactory<>(
        Map.of("bootstrap.servers", ENV.get("BOOTSTRAP"), "transactional.id", ENV.get("GROUP") + "-",
            "transaction.timeout.ms", 10000),
        StringSerializer::new, StringSerializer::new);
    final KafkaTemplate<String, String> template = new KafkaTemplate<>(producers);

    @KafkaListener(topics = "${TOPIC}.queue", groupId = "${GROUP}", concurrency = "3")
    void work(String job, @Header("holdfast-deliveries") byte[] deliveries) throws InterruptedException {
        Thread.sleep(10);
        template.send(ENV.get("OUTPUT"), Thread.currentThread().getName(), job);
        if (job.startsWith("abort") && new String(deliveries).equals("1")) {
            throw new IllegalStateException("the job failed");
        }
    }

    @Bean
    ConcurrentKafkaListenerContainerFactory<String, String> kafkaListenerContainerFactory() {
        var factory = new ConcurrentKafkaListenerContainerFactory<String, String>();
        factory.setConsumerFactory(new DefaultKafkaConsumerFactory<>(
            Map.of("bootstrap.servers", ENV.get("BOOTSTRAP")), StringDeserializer::new, StringDeserializer::new));
        factory.getContainerProperties().setKafkaAwareTransactionManager(new KafkaTransactionManager<>(producers));
        return factory;
    }

    public static void main(String[] arguments) {
        new AnnotationConfigApplicationContext(SpringLoop.class);
    }
}
