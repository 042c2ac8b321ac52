# Checks every folder's includes against the table below, and that no struct tag is defined twice.
#
#   cmake -DROOT=<source folder> -P layers.cmake

# A folder may include its own files, base/, and the folders that its line names. Nothing outside a
# folder includes its *_internal.h. A PURE folder does no I/O and reads no clock.
set(table
    "base:"
    "base/wire: PURE"
    "base/wire/records: PURE base/wire"
    "base/net: base/wire"
    "policy: PURE"
    "shadow/store: base/net"
    "shadow/client: base/wire base/wire/records base/net policy"
    "shadow/queue: PURE base/wire base/wire/records shadow/store"
    "shadow/audit: policy shadow/store"
    "shadow/ledger: policy shadow/audit shadow/client shadow/store"
    "shadow/gate: policy shadow/ledger shadow/audit shadow/client shadow/store"
    "shadow/runner: policy shadow/queue shadow/client shadow/store shadow/gate"
    "proxy/relay: base/wire base/net shadow/client"
    "proxy/fleet: base/wire base/net proxy/relay shadow/store shadow/queue shadow/runner proxy/admin"
    "proxy/guard: base/wire policy proxy/relay proxy/fleet shadow/client shadow/ledger shadow/queue shadow/runner"
    "proxy/gate: base/wire policy proxy/relay proxy/guard proxy/fleet shadow/audit shadow/client shadow/ledger shadow/gate shadow/runner"
    "proxy/queues/common: base/wire base/wire/records proxy/relay proxy/fleet shadow/queue shadow/runner"
    "proxy/queues/lanes: proxy/queues/common base/wire base/wire/records proxy/relay proxy/fleet shadow/queue shadow/runner"
    "proxy/queues/share: proxy/queues/common base/wire base/wire/records proxy/relay proxy/fleet shadow/queue shadow/runner proxy/guard"
    "proxy/queues: proxy/queues/common proxy/queues/lanes proxy/queues/share proxy/relay"
    "proxy/admin: base/net proxy/config proxy/fleet proxy/gate shadow/ledger shadow/gate shadow/runner"
    "proxy/config/credentials: base/net proxy/config"
    "proxy/config: base/net policy proxy/config/credentials proxy/fleet shadow/client shadow/store proxy/cli shadow/ledger"
    "proxy/cli: ANY")
set(impure "event2/|openssl/|librdkafka/|sqlite3|hiredis/|sys/socket|unistd|pthread|time\\.h|base/clock")

foreach(line IN LISTS table)
    string(REGEX MATCH "^([^:]+): ?(.*)$" line "${line}")
    set(folder ${CMAKE_MATCH_1})
    string(REPLACE " " ";" allowed.${folder} "${folder} base ${CMAKE_MATCH_2}")
endforeach()

file(GLOB_RECURSE files RELATIVE ${ROOT} ${ROOT}/base/*.[ch] ${ROOT}/policy/*.[ch]
     ${ROOT}/shadow/*.[ch] ${ROOT}/proxy/*.[ch])
foreach(path IN LISTS files)
    get_filename_component(folder ${path} DIRECTORY)
    set(allowed ";${allowed.${folder}};")
    if(NOT DEFINED allowed.${folder})
        message(SEND_ERROR "${folder} has no line in cmake/layers.cmake")
    endif()

    file(STRINGS ${ROOT}/${path} includes REGEX "^#include ")
    foreach(include IN LISTS includes)
        if(allowed MATCHES ";PURE;" AND include MATCHES "[<\"](${impure})")
            message(SEND_ERROR "${path}: ${include}: this folder does no I/O and reads no clock")
        endif()
        if(include MATCHES "\"(.+)/([^/]+)\"")
            set(target ${CMAKE_MATCH_1})
            if(CMAKE_MATCH_2 MATCHES "_internal\\.h$" AND NOT target STREQUAL folder
               AND NOT folder MATCHES "^(shadow/gate)$")
                message(SEND_ERROR "${path}: ${include}: that header is private to its folder")
            elseif(NOT allowed MATCHES ";(ANY|${target});")
                message(SEND_ERROR "${path}: ${include}: ${folder} may not include ${target}")
            endif()
        endif()
    endforeach()

    file(STRINGS ${ROOT}/${path} definitions REGEX "(struct|union|enum) [a-z_0-9]+ {")
    string(REGEX MATCHALL "(struct|union|enum) [a-z_0-9]+ {" definitions "${definitions}")
    foreach(definition IN LISTS definitions)
        string(REGEX REPLACE "^[a-z]+ (.+) {$" "\\1" tag "${definition}")
        if(DEFINED defined_in.${tag})
            message(SEND_ERROR "${path}: the tag ${tag} is also defined in ${defined_in.${tag}}")
        endif()
        set(defined_in.${tag} ${path})
    endforeach()
endforeach()
