/* aws_profile: one profile of AWS's shared files, ~/.aws/config and ~/.aws/credentials. No I/O. */
#pragma once

#include "base/failure.h"
#include "base/name_map.h"

enum aws_file {
    AWS_FILE_CONFIG, /* whose sections are [default] and [profile NAME] */
    AWS_FILE_CREDENTIALS,
};

/* Puts the profile's properties into `properties`, under their names in lower case, and sets
 * `is_found` if the file has its section. A failure is "LINE: cause", and quotes nothing. */
MUST_USE bool aws_profile_parse(struct slice text, enum aws_file file, const char *profile,
                                struct name_map *properties, bool *is_found,
                                struct failure *failure);
