# Fails when an include points up the layers (proxy -> shadow -> policy -> base), or when a
# folder that must stay pure includes a library, a clock or a socket.
#
#   cmake -DROOT=<source folder> -P layers.cmake

function(forbid folder pattern reason)
    file(GLOB_RECURSE files "${ROOT}/${folder}/*.[ch]")
    foreach(path IN LISTS files)
        file(STRINGS "${path}" found REGEX "^#[ ]*include[ ]*[<\"](${pattern})")
        if(found)
            message(SEND_ERROR "${path}: ${found}: ${reason}")
        endif()
    endforeach()
endfunction()

set(upward "includes must point from proxy to shadow to policy to base")
forbid(base "policy/|shadow/|proxy/" "${upward}")
forbid(policy "shadow/|proxy/" "${upward}")
forbid(shadow "proxy/" "${upward}")

set(impure "event2/|openssl/|librdkafka/|sqlite3|hiredis/|sys/socket|unistd|pthread|time\\.h|base/clock")
foreach(folder policy shadow/queue proxy/wire)
    forbid(${folder} "${impure}" "this folder does no I/O and reads no clock")
endforeach()
