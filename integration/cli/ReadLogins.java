import java.util.HexFormat;
import java.util.Map;
import org.apache.kafka.common.config.types.Password;
import org.apache.kafka.common.security.JaasContext;
import org.apache.kafka.common.utils.Utils;

/** Prints the user that Kafka's own client finds in each client.properties, as hex of UTF-8. */
public class ReadLogins {
    public static void main(String[] paths) throws Exception {
        for (String path : paths) {
            var line = new Password(Utils.loadProps(path).getProperty("sasl.jaas.config"));
            var context = JaasContext.loadClientContext(Map.of("sasl.jaas.config", line));
            var user = (String) context.configurationEntries().get(0).getOptions().get("username");
            System.out.println(HexFormat.of().formatHex(Utils.utf8(user)));
        }
    }
}
