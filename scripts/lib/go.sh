# shellcheck shell=bash
# A Go that is new enough for every module in integration/ and tools/.

# shellcheck source=scripts/lib/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

go_release=1.26.8
PATH=$cache/go/bin:$PATH

go_is_new_enough() {
    local wanted have
    wanted=$(find "$root"/{integration,tools} -name go.mod -exec sed -n 's/^go //p' {} + |
        sort -V | tail -n 1)
    have=$(go env GOVERSION 2>/dev/null) && printf '%s\n' "$wanted" "${have#go}" | sort -VC
}

# Go publishes its releases as a module, which even Debian's old Go can download and verify.
install_go() {
    local module work=$cache/go.partial
    ! go_is_new_enough || return 0
    need_packages ca-certificates
    need_command go golang-go
    say "downloading Go $go_release"
    module=golang.org/toolchain@v0.0.1-go$go_release.$(go env GOOS)-$(go env GOARCH)
    rm -rf "$work"
    mkdir "$work"
    (cd "$work" && GOMODCACHE=$work/modules GOFLAGS=-modcacherw go mod download "$module") ||
        die "could not download Go $go_release; put it on PATH and try again"
    chmod -R u+w "$work"
    chmod +x "$work/modules/$module"/{bin/*,pkg/tool/*/*}
    # A module may not hold another's go.mod, so the release carries them under another name.
    find "$work/modules/$module" -name _go.mod -execdir cp _go.mod go.mod ';'
    rm -rf "$cache/go"
    mv "$work/modules/$module" "$cache/go"
    rm -rf "$work"
}

need_go() {
    go_is_new_enough || locked go install_go || exit
    hash -r
}
