import java.io.IOException;
import java.net.URI;
import java.util.List;
import java.util.Map;
import java.util.Set;
import javax.security.auth.callback.Callback;
import javax.security.auth.login.AppConfigurationEntry;
import org.apache.kafka.common.security.auth.AuthenticateCallbackHandler;
import org.apache.kafka.common.security.oauthbearer.OAuthBearerValidatorCallback;
import org.apache.kafka.common.security.oauthbearer.internals.secured.BasicOAuthBearerToken;

/** Stands in for Amazon MSK: a listener that lets the tests' own server judge each token. */
public class AskTheIssuer implements AuthenticateCallbackHandler {
    private String judge;

    public void configure(Map<String, ?> settings, String mechanism, List<AppConfigurationEntry> entries) {
        judge = (String) entries.get(0).getOptions().get("judge");
    }

    public void handle(Callback[] callbacks) {
        for (Callback callback : callbacks) {
            if (callback instanceof OAuthBearerValidatorCallback validation) {
                try {
                    URI.create(judge + validation.tokenValue()).toURL().openStream().close();
                    long now = System.currentTimeMillis();
                    validation.token(new BasicOAuthBearerToken(validation.tokenValue(), Set.of(), now + 900_000, "etl", now));
                } catch (IOException refused) {
                    validation.error("invalid_token", null, null);
                }
            }
        }
    }

    public void close() {}
}
