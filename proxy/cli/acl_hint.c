#include "proxy/cli/acl_hint.h"

#include "base/shell.h"

static const char *const operation_names[] = {
    [ACL_READ] = "Read",
    [ACL_WRITE] = "Write",
    [ACL_CREATE] = "Create",
    [ACL_DESCRIBE] = "Describe",
    [ACL_DESCRIBE_CONFIGS] = "DescribeConfigs",
};

static const char *const kind_names[] = {
    [ACL_ON_TOPIC] = "topic",
    [ACL_ON_GROUP] = "group",
    [ACL_ON_CLUSTER] = "cluster",
};

void acl_hint_describe(const struct acl_hint *hint, struct buffer *out)
{
    for (uint32_t left = hint->rights; left != 0; left &= left - 1) {
        bool is_last = (left & (left - 1)) == 0;
        const char *separator = left == hint->rights ? "" : is_last ? " and " : ", ";
        buffer_format(out, "%s%s", separator, operation_names[__builtin_ctz(left)]);
    }
    const char *kind = kind_names[hint->kind];
    if (hint->name == NULL) {
        buffer_format(out, " on the %s", kind);
    } else if (strcmp(hint->name, "*") == 0) {
        buffer_format(out, " on every %s", kind);
    } else {
        buffer_format(out, " on %s %s%s", kind, hint->name, hint->is_prefix ? "*" : "");
    }
}

void acl_hint_command(const struct acl_hint *hint, const struct address *broker,
                      const char *principal, struct buffer *out)
{
    char text[ADDRESS_TEXT_SIZE];
    buffer_format(out, "kafka-acls.sh --bootstrap-server ");
    shell_quote(out, address_format(broker, text));
    buffer_format(out, " --command-config admin.properties --add --allow-principal ");
    shell_quote(out, principal);
    for (uint32_t left = hint->rights; left != 0; left &= left - 1) {
        buffer_format(out, " --operation %s", operation_names[__builtin_ctz(left)]);
    }
    buffer_format(out, " --%s", kind_names[hint->kind]);
    if (hint->name != NULL) {
        buffer_append_byte(out, ' ');
        shell_quote(out, hint->name);
    }
    if (hint->is_prefix) {
        buffer_format(out, " --resource-pattern-type prefixed");
    }
}
