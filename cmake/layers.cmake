# Checks every folder's includes against the table below, and that no struct tag is defined twice.
#
#   cmake -DROOT=<source folder> -P layers.cmake

# A folder may include its own files, base/, and the folders that its line names. Nothing outside a
# folder includes its *_internal.h. A PURE folder does no I/O and reads no clock.
set(for_queues "base/wire base/wire/records shadow/queue shadow/runner proxy/relay proxy/fleet")
set(table
    "base:"
    "base/wire: PURE"
    "base/wire/records: PURE base/wire"
    "base/net: base/wire"
    "policy: PURE"
    "shadow/store: base/net"
    "shadow/login: base/wire base/net"
    "shadow/client: base/wire base/wire/records base/net policy shadow/login"
    "shadow/queue: PURE base/wire base/wire/records shadow/store"
    "shadow/cache: base/wire base/wire/records shadow/queue"
    "shadow/audit: policy shadow/store"
    "shadow/ledger: policy shadow/store shadow/client shadow/audit"
    "shadow/registry: policy shadow/store shadow/audit shadow/ledger"
    "shadow/gate: policy shadow/store shadow/client shadow/audit shadow/ledger"
    "shadow/runner: base/wire policy shadow/store shadow/client shadow/queue shadow/cache shadow/gate"
    "shadow/groups: base/wire policy shadow/client shadow/audit shadow/ledger shadow/runner"
    "proxy/relay: base/wire base/wire/records base/net shadow/login shadow/client"
    "proxy/fleet: base/wire base/net shadow/store shadow/queue shadow/runner proxy/relay"
    "proxy/guard: base/wire policy shadow/audit shadow/ledger shadow/runner shadow/groups proxy/relay"
    "proxy/gate: base/wire policy shadow/client shadow/audit shadow/ledger shadow/gate shadow/runner proxy/relay proxy/fleet proxy/guard"
    "proxy/queues/common: ${for_queues}"
    "proxy/queues/lanes: ${for_queues} shadow/store proxy/queues/common"
    "proxy/queues/share: ${for_queues} proxy/queues/common"
    "proxy/queues: proxy/relay proxy/queues/common proxy/queues/lanes proxy/queues/share"
    "proxy/config/credentials: base/net shadow/login proxy/config"
    "proxy/config: base/net policy shadow/store shadow/login shadow/client shadow/queue proxy/config/credentials"
    "proxy/admin: base/net shadow/store shadow/client shadow/audit shadow/ledger shadow/registry shadow/queue shadow/groups proxy/relay proxy/fleet proxy/gate proxy/config"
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
            if(CMAKE_MATCH_2 MATCHES "_internal\\.h$" AND NOT target STREQUAL folder)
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
