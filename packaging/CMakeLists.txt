# What `cmake --install` and `cpack -G DEB` deliver.

add_executable(holdfast_manual manual.c)
target_link_libraries(holdfast_manual PRIVATE holdfast_core)

add_custom_command(
    OUTPUT holdfast.1 holdfast.bash _holdfast holdfast.fish
    COMMAND holdfast_manual ${CMAKE_CURRENT_SOURCE_DIR}/holdfast.1.in > holdfast.1
    COMMAND holdfast completion bash > holdfast.bash
    COMMAND holdfast completion zsh > _holdfast
    COMMAND holdfast completion fish > holdfast.fish
    DEPENDS holdfast holdfast_manual holdfast.1.in
    COMMENT "Writing the man page and the shell completions")
add_custom_target(generated ALL DEPENDS holdfast.1 holdfast.bash _holdfast holdfast.fish)

set(made ${CMAKE_CURRENT_BINARY_DIR})
set(root ${PROJECT_SOURCE_DIR})
install(TARGETS holdfast DESTINATION bin)
install(FILES ${made}/holdfast.1 DESTINATION share/man/man1)
install(FILES ${made}/holdfast.bash DESTINATION share/bash-completion/completions RENAME holdfast)
install(FILES ${made}/_holdfast DESTINATION share/zsh/site-functions)
install(FILES ${made}/holdfast.fish DESTINATION share/fish/vendor_completions.d)
install(FILES ${root}/conf/systemd/holdfast.sysusers DESTINATION lib/sysusers.d RENAME holdfast.conf)
install(FILES ${root}/README.md ${root}/LICENSE DESTINATION share/doc/holdfast)
install(DIRECTORY ${root}/docs ${root}/conf DESTINATION share/doc/holdfast)
configure_file(install_service.cmake.in install_service.cmake @ONLY)
install(SCRIPT ${made}/install_service.cmake)

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The holdfast project <holdfast@example.org>"
    CACHE STRING "The package's maintainer")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Kafka sidecar that guards durability and serves queues")
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
"holdfast stands between Kafka's clients and its brokers. It forces acks=all,
refuses changes that would lose data, serves work queues with an ack for each
message over ordinary topics, and after a disaster keeps applications off the
log until the log is shown to be the right one.")
set(CPACK_RESOURCE_FILE_LICENSE ${root}/LICENSE)
set(CPACK_SET_DESTDIR ON)
set(CPACK_INSTALL_PREFIX /usr)
set(CPACK_STRIP_FILES ON)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE
    GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
set(CPACK_PRE_BUILD_SCRIPTS ${CMAKE_CURRENT_SOURCE_DIR}/debian/finish.cmake)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION net)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "systemd-standalone-sysusers | systemd-sysusers")
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS ca-certificates)
set(CPACK_DEBIAN_PACKAGE_SUGGESTS redis-server)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA conffiles postinst prerm postrm)
list(TRANSFORM CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/debian/)
include(CPack)
