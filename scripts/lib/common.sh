# shellcheck shell=bash
# What every script shares: where things are, and how to install what is missing.

# shellcheck disable=SC2034 # the scripts that source this file use it
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/holdfast
mkdir -p "$cache"
# Debian keeps haproxy and others here, on no PATH but root's.
[[ :$PATH: == *:/usr/sbin:* ]] || PATH+=:/usr/sbin

say() {
    echo "${0##*/}: $*" >&2
}

die() {
    say "$@"
    exit 1
}

# Prints the comment at the top of the calling script, which is its manual.
usage() {
    sed -n '2,/^[^#]/s/^# \{0,1\}//p' "$0"
}

# locked NAME COMMAND...: runs COMMAND while no other script holds NAME.
locked() {
    local name=$1
    shift
    (
        flock 9
        "$@" 9>&-
    ) 9>"$cache/$name.lock"
}

missing_packages() {
    local package
    for package; do
        [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
            echo "$package"
    done
}

install_missing_packages() {
    local missing log=$cache/apt.log
    local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=300)
    mapfile -t missing < <(missing_packages "$@")
    ((${#missing[@]})) || return 0
    if ((EUID != 0)); then
        command -v sudo >/dev/null || die "as root, run: apt-get install ${missing[*]}"
        apt=(sudo "${apt[@]}")
    fi
    say "installing ${missing[*]}"
    # One dead third-party source fails the update without making Debian's packages unavailable.
    "${apt[@]}" update >"$log" 2>&1 || true
    "${apt[@]}" install -y --no-install-recommends "${missing[@]}" >>"$log" 2>&1 || {
        tail -n 20 "$log" >&2
        die "could not install ${missing[*]}; the whole log is $log"
    }
}

# need_packages PACKAGE...: installs those of the Debian packages that are absent.
need_packages() {
    if ! command -v apt-get >/dev/null; then
        say "no apt-get here; assuming that the equivalents of these are installed: $*"
    elif [[ -n $(missing_packages "$@") ]]; then
        locked apt install_missing_packages "$@"
    fi
}

# need_command COMMAND PACKAGE: a COMMAND from any source will do.
need_command() {
    command -v "$1" >/dev/null || need_packages "$2"
    command -v "$1" >/dev/null || die "$1 is not on PATH (Debian has it in $2)"
}

# build_quietly ARGUMENT...: scripts/build, with nothing printed but its errors.
build_quietly() {
    local output
    output=$("$root/scripts/build" "$@") && return
    grep -v '^\[[0-9]*/[0-9]*\] ' <<<"$output" >&2 || true
    die "the build failed"
}
