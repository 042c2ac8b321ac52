# Writes shadow/store/redis.lua as a C string.
#
#   cmake -DROOT=<source folder> -DOUTPUT=<C file> -P redis_script.cmake

file(READ ${ROOT}/shadow/store/redis.lua bytes HEX)
string(REGEX REPLACE "(..)" "0x\\1," bytes "${bytes}")
file(WRITE ${OUTPUT} "const char redis_script[] = {${bytes} 0};\n")
