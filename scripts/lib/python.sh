# shellcheck shell=bash
# The Python environment of the integration tests and linters, kept in the cache.

# shellcheck source=scripts/lib/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

requirements=$root/integration/requirements.txt
venv=$cache/venv

fill_venv() {
    ! cmp -s "$requirements" "$venv/requirements.txt" || return 0
    say "installing the Python packages of integration/requirements.txt"
    need_command python3 python3
    python3 -c 'import ensurepip' 2>/dev/null || need_packages python3-venv
    [[ -x $venv/bin/pip && -x $venv/bin/python ]] || python3 -m venv --clear "$venv" || exit
    "$venv/bin/pip" install --quiet --disable-pip-version-check --only-binary :all: \
        --requirement "$requirements" >&2 || die "pip could not install $requirements"
    cp "$requirements" "$venv/requirements.txt"
}

need_venv() {
    if [[ ! -x $venv/bin/python ]]; then
        rm -f "$venv/requirements.txt"
    fi
    locked venv fill_venv || exit
}
