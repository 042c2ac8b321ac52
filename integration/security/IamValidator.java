import java.io.IOException;
import java.net.HttpURLConnection;
import java.net.URI;
import java.nio.charset.StandardCharsets;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import javax.security.auth.callback.Callback;
import javax.security.auth.login.AppConfigurationEntry;
import org.apache.kafka.common.security.auth.AuthenticateCallbackHandler;
import org.apache.kafka.common.security.oauthbearer.OAuthBearerExtensionsValidatorCallback;
import org.apache.kafka.common.security.oauthbearer.OAuthBearerToken;
import org.apache.kafka.common.security.oauthbearer.OAuthBearerValidatorCallback;

/**
 * Has the stand-in for AWS, at the JAAS option "url", say whose a token is and when it ends. Logs
 * each login's SASL extensions, which Kafka's own validator keeps to itself.
 */
public class IamValidator implements AuthenticateCallbackHandler {
    record Token(String value, String principalName, long lifetimeMs) implements OAuthBearerToken {
        public Set<String> scope() {
            return Set.of();
        }

        public Long startTimeMs() {
            return null;
        }
    }

    private URI url;

    public void configure(Map<String, ?> configs, String mechanism, List<AppConfigurationEntry> jaas) {
        url = URI.create((String) jaas.get(0).getOptions().get("url"));
    }

    public void handle(Callback[] callbacks) throws IOException {
        for (Callback callback : callbacks) {
            if (callback instanceof OAuthBearerValidatorCallback validator) {
                validate(validator);
            } else if (callback instanceof OAuthBearerExtensionsValidatorCallback extensions) {
                System.out.println("extensions " + new TreeMap<>(extensions.inputExtensions().map()));
            }
        }
    }

    private void validate(OAuthBearerValidatorCallback callback) throws IOException {
        var call = (HttpURLConnection) url.toURL().openConnection();
        call.setDoOutput(true);
        call.getOutputStream().write(callback.tokenValue().getBytes(StandardCharsets.UTF_8));
        if (call.getResponseCode() != 200) {
            callback.error("invalid_token", null, null);
            return;
        }
        var words = new String(call.getInputStream().readAllBytes(), StandardCharsets.UTF_8).split(" ");
        callback.token(new Token(callback.tokenValue(), words[0], Long.parseLong(words[1])));
    }

    public void close() {}
}
