# shellcheck shell=bash
# Checkers that are kept in the cache: Prometheus's promtool, and Biome for the status page.

# shellcheck source=scripts/lib/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

biome_release=2.6.9
biome=$cache/biome-$biome_release/node_modules/.bin/biome
PATH+=:$cache/promtool/usr/bin

# Debian 12 has it only in the package of the server, which would be started if it were installed.
unpack_promtool() {
    local work=$cache/promtool.partial
    ! command -v promtool >/dev/null || return 0
    say "unpacking promtool"
    rm -rf "$work" "$cache/promtool"
    mkdir "$work"
    (cd "$work" && { apt-get download promtool || apt-get download prometheus; }) >"$work/log" 2>&1 ||
        die "could not download promtool; run apt-get update, or put it on PATH"
    dpkg-deb --fsys-tarfile "$work"/*.deb | tar -x -C "$work" ./usr/bin/promtool
    rm "$work"/*.deb
    mv "$work" "$cache/promtool"
}

need_promtool() {
    command -v promtool >/dev/null || locked promtool unpack_promtool || exit
}

install_biome() {
    [[ ! -x $biome ]] || return 0
    need_command npm npm
    say "installing Biome $biome_release"
    npm install --silent --no-audit --no-fund --ignore-scripts \
        --prefix "$cache/biome-$biome_release" "@biomejs/biome@$biome_release" >&2 ||
        die "npm could not install Biome"
}

need_biome() {
    [[ -x $biome ]] || locked biome install_biome || exit
}
