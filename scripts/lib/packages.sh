# shellcheck shell=bash
# shellcheck disable=SC2034 # the scripts that source this file use these
# The Debian packages that each job needs.

build_packages=(gcc libc6-dev cmake make ninja-build pkg-config libevent-dev libssl-dev
    librdkafka-dev libsqlite3-dev libhiredis-dev libyaml-dev libjansson-dev libisal-dev uthash-dev
    zlib1g-dev liblz4-dev libzstd-dev libcurl4-openssl-dev libkrb5-dev)
unit_test_packages=(libcmocka-dev redis-server)
fuzz_packages=(clang libclang-rt-dev llvm)
lint_packages=(clang-format clang-tidy shellcheck)
fault_packages=(gcc libc6-dev iproute2 mount nftables openssl redis-server util-linux)
integration_packages=(ca-certificates curl openssl kcat iproute2 haproxy procps strace
    chromium-headless-shell fonts-inter python3-confluent-kafka redis-server)
integration_packages+=(dpkg-dev file man-db systemd zsh fish) # packaging and completion
integration_packages+=(krb5-kdc krb5-admin-server) # Kerberos logins
integration_packages+=(nftables) # the manual's firewall rules
# These will do from any source.
command -v javac >/dev/null || integration_packages+=(default-jdk-headless)
command -v mvn >/dev/null || integration_packages+=(maven)
command -v npm >/dev/null || integration_packages+=(nodejs npm)
