cmake_minimum_required(VERSION 3.25)
project(holdfast VERSION 0.2.0 LANGUAGES C)

option(HOLDFAST_SANITIZE "Build with ASan and UBSan, and build the unit tests" OFF)
option(HOLDFAST_FUZZ "Build the libFuzzer targets (needs clang)" OFF)

set(CMAKE_C_STANDARD 17)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

add_compile_options(-Wall -Wextra -Wconversion -Wshadow -Werror)
add_compile_definitions(_GNU_SOURCE)
include_directories(${PROJECT_SOURCE_DIR})

if(HOLDFAST_SANITIZE OR HOLDFAST_FUZZ)
    add_compile_options($<IF:$<CONFIG:Debug>,-O0,-Og> -g -fno-omit-frame-pointer
                        -fsanitize=address,undefined -fno-sanitize-recover=all)
    add_link_options(-fsanitize=address,undefined)
else()
    if(NOT CMAKE_BUILD_TYPE)
        set(CMAKE_BUILD_TYPE RelWithDebInfo)
    endif()
    add_compile_options(-fstack-protector-strong
                        "$<$<NOT:$<CONFIG:Debug>>:-U_FORTIFY_SOURCE;-D_FORTIFY_SOURCE=2>")
    add_link_options(-pie LINKER:-z,relro,-z,now)
    # A queue's record passes through dozens of small functions in as many files. Inlining across
    # them saves about 15% of its CPU, and moves the optimiser's warnings to the link.
    add_compile_options("$<$<CONFIG:RelWithDebInfo>:-O3>")
    include(CheckIPOSupported)
    check_ipo_supported(RESULT CMAKE_INTERPROCEDURAL_OPTIMIZATION_RELWITHDEBINFO)
    add_link_options(-Wall -Wextra -Werror)
endif()
if(HOLDFAST_FUZZ)
    add_compile_options(-fsanitize=fuzzer-no-link)
endif()

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(LIBRARIES REQUIRED IMPORTED_TARGET
                  libevent>=2.1 libevent_openssl openssl>=3.0 rdkafka>=2.0 sqlite3>=3.36
                  hiredis>=0.14 yaml-0.1 jansson>=2.14
                  libisal zlib liblz4 libzstd libcurl>=7.87 krb5>=1.20 krb5-gssapi)

file(GLOB_RECURSE SOURCES CONFIGURE_DEPENDS base/*.[ch] policy/*.[ch] shadow/*.[ch] proxy/*.[ch])
add_custom_command(
    OUTPUT layers.checked
    COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} -P ${PROJECT_SOURCE_DIR}/cmake/layers.cmake
    COMMAND ${CMAKE_COMMAND} -E touch layers.checked
    DEPENDS ${SOURCES} cmake/layers.cmake
    COMMENT "Checking that includes point one way")
add_custom_target(layers DEPENDS layers.checked)

list(FILTER SOURCES EXCLUDE REGEX "proxy/cli/main\\.c$")
file(GLOB ASSETS CONFIGURE_DEPENDS proxy/admin/page/* proxy/admin/*.yaml)
add_custom_command(
    OUTPUT assets.c
    COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} -DOUTPUT=assets.c
            -P ${PROJECT_SOURCE_DIR}/cmake/embed.cmake
    DEPENDS ${ASSETS} cmake/embed.cmake
    COMMENT "Embedding the status page")
add_custom_command(
    OUTPUT redis_script.c
    COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} -DOUTPUT=redis_script.c
            -P ${PROJECT_SOURCE_DIR}/cmake/redis_script.cmake
    DEPENDS shadow/store/redis.lua cmake/redis_script.cmake
    COMMENT "Embedding the Redis store's script")
add_library(holdfast_core STATIC ${SOURCES} assets.c redis_script.c)
target_compile_definitions(holdfast_core PUBLIC HOLDFAST_VERSION="${PROJECT_VERSION}")
target_link_libraries(holdfast_core PUBLIC PkgConfig::LIBRARIES Threads::Threads m)

add_executable(holdfast proxy/cli/main.c)
# Whole, so that a name which two modules define is an error and not a silent choice.
target_link_libraries(holdfast PRIVATE "$<LINK_LIBRARY:WHOLE_ARCHIVE,holdfast_core>")
add_dependencies(holdfast layers)

if(HOLDFAST_SANITIZE OR HOLDFAST_FUZZ)
    enable_testing()
    add_subdirectory(tests)
else()
    add_subdirectory(packaging)
endif()
