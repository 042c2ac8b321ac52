import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Executors;
import java.util.regex.Pattern;
import org.apache.kafka.common.errors.ApiException;
import org.apache.kafka.common.protocol.Errors;

/** The driver of Apache's Java client. ../../driver.py has the protocol. */
public final class JavaDriver {
    private static final ObjectMapper JSON = new ObjectMapper();
    private static final Pattern WORD_START = Pattern.compile("_(.)");

    private final Map<Integer, Object> objects = new ConcurrentHashMap<>();
    private final JsonNode target;

    private JavaDriver(JsonNode target) {
        this.target = target;
    }

    private Map<String, Object> config() {
        var config = new HashMap<String, Object>();
        config.put("bootstrap.servers", target.get("bootstrap").asText());
        var login = target.get("login");
        if (!login.isNull()) {
            config.put("security.protocol", "SASL_SSL");
            config.put("ssl.truststore.type", "PEM");
            config.put("ssl.truststore.location", login.get("ca").asText());
            config.put("sasl.mechanism", login.get("mechanism").asText());
            config.put("sasl.jaas.config",
                "org.apache.kafka.common.security.scram.ScramLoginModule required username=%s password=%s;"
                    .formatted(login.get("user"), login.get("password")));
        }
        return config;
    }

    private Object open(JsonNode call) {
        return switch (call.get("kind").asText()) {
            case "producer" -> new Producing(config(), call, (Consuming) objects.get(call.get("consumer").asInt()));
            case "consumer" -> call.get("protocol").asText().equals("share")
                ? new Consuming.Shared(config(), call)
                : new Consuming(config(), call);
            default -> new Administering(config());
        };
    }

    private Object perform(JsonNode call) throws Exception {
        int handle = call.get("handle").asInt();
        String name = WORD_START.matcher(call.get("op").asText()).replaceAll(word -> word.group(1).toUpperCase());
        if (name.equals("open")) {
            objects.put(handle, open(call));
            return null;
        }
        Object object = objects.get(handle);
        return object.getClass().getDeclaredMethod(name, JsonNode.class).invoke(object, call);
    }

    private JsonNode answer(JsonNode call) {
        var answer = JSON.createObjectNode().put("id", call.get("id").asInt());
        try {
            return answer.set("result", JSON.valueToTree(perform(call)));
        } catch (Throwable failure) {
            while (failure.getCause() != null && !(failure instanceof ApiException)) {
                failure = failure.getCause();
            }
            return answer.put("error", failure.toString()).put("code", Errors.forException(failure).code());
        }
    }

    public static void main(String[] arguments) throws Exception {
        var driver = new JavaDriver(JSON.readTree(arguments[0]));
        var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        var output = new PrintStream(System.out, true, StandardCharsets.UTF_8);
        var threads = Executors.newCachedThreadPool();
        for (String line; (line = input.readLine()) != null; ) {
            JsonNode call = JSON.readTree(line);
            threads.execute(() -> output.println(driver.answer(call)));
        }
        System.exit(0);
    }
}
