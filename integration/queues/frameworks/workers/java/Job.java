import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Map;
import org.springframework.context.annotation.AnnotationConfigApplicationContext;

/** What the Spring workers share. cell.py describes the job. */
final class Job {
    static final Map<String, Object> KAFKA = Map.of("bootstrap.servers", System.getenv("BOOTSTRAP"));

    static void run(String value) throws InterruptedException {
        Path path = Path.of(value);
        System.out.println("job started " + path.getFileName());
        if (value.endsWith("poison")) {
            throw new RuntimeException("the job failed");
        }
        while (Files.exists(path)) {
            Thread.sleep(100);
        }
        System.out.println("job finished " + path.getFileName());
    }

    /** As Spring Boot does, it closes the context on SIGTERM. */
    static void start(Class<?> application) {
        new AnnotationConfigApplicationContext(application).registerShutdownHook();
    }
}
