import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.HexFormat;
import java.util.Map;
import java.util.StringJoiner;
import org.apache.kafka.common.Uuid;
import org.apache.kafka.common.message.ApiMessageType;
import org.apache.kafka.common.protocol.ApiMessage;
import org.apache.kafka.common.protocol.ByteBufferAccessor;
import org.apache.kafka.common.protocol.Errors;
import org.apache.kafka.common.protocol.Message;
import org.apache.kafka.common.protocol.ObjectSerializationCache;
import org.apache.kafka.common.protocol.types.Field;
import org.apache.kafka.common.protocol.types.RawTaggedField;
import org.apache.kafka.common.protocol.types.Schema;
import org.apache.kafka.common.protocol.types.TaggedFields;
import org.apache.kafka.common.protocol.types.Type;

/**
 * Lends out kafka-clients' message classes. Answers each line with one of JSON, in which strings,
 * bytes and ids from a message are hexadecimal.
 *
 *   apis | errors | layout CLASS VERSION | read CLASS VERSION HEX
 */
public final class Oracle {
    private static final HexFormat HEX = HexFormat.of();

    private static StringJoiner object() {
        return new StringJoiner(",", "{", "}");
    }

    private static String member(Object name, Object json) {
        return "\"" + name + "\":" + json;
    }

    private static String quoted(Object text) {
        return "\"" + text + "\"";
    }

    private static String hex(ByteBuffer bytes) {
        var copy = new byte[bytes.remaining()];
        bytes.duplicate().get(copy);
        return quoted(HEX.formatHex(copy));
    }

    private static String apis() {
        var all = object();
        for (var api : ApiMessageType.values()) {
            var headers = object();
            for (short v = api.lowestSupportedVersion(); v <= api.highestSupportedVersion(true); v++) {
                headers.add(member(v, "[" + api.requestHeaderVersion(v) + "," + api.responseHeaderVersion(v) + "]"));
            }
            all.add(member(api.name, object()
                .add(member("key", api.apiKey()))
                .add(member("newest_stable", api.highestSupportedVersion(false)))
                .add(member("listeners", quoted(api.listeners())))
                .add(member("headers", headers))));
        }
        return all.toString();
    }

    private static String errors() {
        var all = object();
        for (var error : Errors.values()) {
            all.add(member(error.name(), error.code()));
        }
        return all.toString();
    }

    // Kafka 3.9 has no method for this.
    private static Map<?, ?> byTag(TaggedFields tagged) throws Exception {
        var field = TaggedFields.class.getDeclaredField("fields");
        field.setAccessible(true);
        return (Map<?, ?>) field.get(tagged);
    }

    private static String layout(Type type, Integer tag) throws Exception {
        var json = object().add(member("nullable", type.isNullable())).add(member("tag", tag));
        if (type instanceof Schema schema) {
            var fields = object();
            for (var bound : schema.fields()) {
                Field field = bound.def;
                if (field.type instanceof TaggedFields tagged) {
                    json.add(member("flexible", true));
                    for (var entry : byTag(tagged).entrySet()) {
                        var inner = (Field) entry.getValue();
                        fields.add(member(inner.name, layout(inner.type, (Integer) entry.getKey())));
                    }
                } else {
                    fields.add(member(field.name, layout(field.type, null)));
                }
            }
            return json.add(member("fields", fields)).toString();
        }
        var items = type.arrayElementType();
        return json.add(items.isPresent() ? member("items", layout(items.get(), null)) : member("type", quoted(type))).toString();
    }

    private static StringJoiner fields(Message message) throws Exception {
        var json = object();
        for (var field : message.getClass().getDeclaredFields()) {
            // The generator leaves a message's own fields without a modifier.
            if (field.getModifiers() == 0) {
                field.setAccessible(true);
                json.add(member(field.getName(), tree(field.get(message))));
            }
        }
        var unknown = object();
        for (RawTaggedField tagged : message.unknownTaggedFields()) {
            unknown.add(member(tagged.tag(), tree(tagged.data())));
        }
        return json.add(member("$unknown", unknown));
    }

    private static String tree(Object value) throws Exception {
        if (value == null || value instanceof Number || value instanceof Boolean) {
            return String.valueOf(value);
        } else if (value instanceof String text) {
            return tree(text.getBytes(StandardCharsets.UTF_8));
        } else if (value instanceof byte[] bytes) {
            return hex(ByteBuffer.wrap(bytes));
        } else if (value instanceof ByteBuffer bytes) {
            return hex(bytes);
        } else if (value instanceof Uuid id) {
            return quoted(HEX.toHexDigits(id.getMostSignificantBits()) + HEX.toHexDigits(id.getLeastSignificantBits()));
        } else if (value instanceof Message message) {
            Message blank = message.getClass().getConstructor().newInstance();
            return fields(message).add(member("$defaults", fields(blank))).toString();
        } else if (value instanceof Iterable<?> items) {
            var json = new StringJoiner(",", "[", "]");
            for (Object item : items) {
                json.add(tree(item));
            }
            return json.toString();
        }
        // MemoryRecords, which is not in the same package in every release.
        return tree(value.getClass().getMethod("buffer").invoke(value));
    }

    private static String read(ApiMessage message, short version, ByteBuffer bytes) throws Exception {
        message.read(new ByteBufferAccessor(bytes), version);
        var cache = new ObjectSerializationCache();
        var written = ByteBuffer.allocate(message.size(cache, version));
        message.write(new ByteBufferAccessor(written), cache, version);
        return object()
            .add(member("tree", tree(message)))
            .add(member("left", bytes.remaining()))
            .add(member("written", hex(written.flip())))
            .toString();
    }

    private static String answer(String[] words) throws Exception {
        if (words.length == 1) {
            return words[0].equals("apis") ? apis() : errors();
        }
        var kind = Class.forName("org.apache.kafka.common.message." + words[1]);
        short version = Short.parseShort(words[2]);
        if (words[0].equals("layout")) {
            return layout(((Schema[]) kind.getField("SCHEMAS").get(null))[version], null);
        }
        return read((ApiMessage) kind.getConstructor().newInstance(), version, ByteBuffer.wrap(HEX.parseHex(words[3])));
    }

    public static void main(String[] arguments) throws Exception {
        var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line; (line = input.readLine()) != null; ) {
            try {
                System.out.println(answer(line.split(" ", -1)));
            } catch (Exception failure) {
                System.out.println(object().add(member("failure", tree(failure.toString()))));
            }
        }
    }
}
