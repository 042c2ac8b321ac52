# NAME_test.c is a cmocka program and NAME_fuzz.c a libFuzzer target. Every other file supports them.

pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

file(GLOB_RECURSE SUPPORT CONFIGURE_DEPENDS *.c)
set(TESTS ${SUPPORT})
set(FUZZERS ${SUPPORT})
list(FILTER TESTS INCLUDE REGEX "_test\\.c$")
list(FILTER FUZZERS INCLUDE REGEX "_fuzz\\.c$")
list(FILTER SUPPORT EXCLUDE REGEX "_(test|fuzz)\\.c$")

add_library(test_support STATIC ${SUPPORT})
target_link_libraries(test_support PUBLIC holdfast_core PkgConfig::CMOCKA)

if(HOLDFAST_FUZZ)
    add_custom_target(fuzzers)
    foreach(source IN LISTS FUZZERS)
        get_filename_component(name ${source} NAME_WE)
        add_executable(${name} ${source})
        target_link_libraries(${name} PRIVATE test_support)
        target_link_options(${name} PRIVATE -fsanitize=fuzzer)
        add_dependencies(fuzzers ${name})
    endforeach()
else()
    foreach(source IN LISTS TESTS)
        get_filename_component(name ${source} NAME_WE)
        add_executable(${name} ${source})
        if(name STREQUAL "client_test") # the real client goes before support/fake_client.c
            target_link_libraries(${name} PRIVATE holdfast_core)
        endif()
        target_link_libraries(${name} PRIVATE test_support)
        add_test(NAME ${name} COMMAND ${name} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
    endforeach()
endif()
