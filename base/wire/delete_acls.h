/* delete_acls: the response to DeleteAcls, which lists what was deleted. */
#pragma once

#include "base/wire/api.h"

struct matching_acl {
    int16_t error_code;
    int8_t resource_type;
    struct slice resource_name;
    int8_t pattern_type;
    struct slice principal;
    struct slice host;
    int8_t operation;
    int8_t permission_type;
};

struct acl_filter_result {
    int16_t error_code;
    struct matching_acl *matching_acls;
    size_t matching_acl_count;
};

struct delete_acls_response {
    struct acl_filter_result *filter_results;
    size_t filter_result_count;
};

MUST_USE bool delete_acls_response_decode(struct reader *r, int16_t version, struct arena *arena,
                                          struct delete_acls_response *m);
