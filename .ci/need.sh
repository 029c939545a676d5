# shellcheck shell=sh
# Source this file, then call `need PACKAGE...` with the names of Debian packages.
#
# It installs those that are missing and says so on standard error. Where it cannot, it names them
# and fails. A tool that came from somewhere other than Debian counts as present.

need_command() {
    command -v "$1" >/dev/null 2>&1
}

need_is_present() {
    case $1 in
    meson) need_command meson && return ;;
    ninja-build) need_command ninja && return ;;
    gcc) need_command "${CC:-cc}" && return ;;
    pkg-config) need_command pkg-config && return ;;
    libc6-dev) [ -e /usr/include/stdio.h ] && return ;;
    libcmocka-dev) pkg-config --exists cmocka 2>/dev/null && return ;;
    esac
    [ "$(dpkg-query -W -f '${db:Status-Status}' "$1" 2>/dev/null)" = installed ]
}

need_apt() {
    set -- env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300 "$@"
    if [ "$(id -u)" -eq 0 ]; then
        "$@"
    else
        sudo "$@"
    fi
}

need_may_install() {
    need_command apt-get || return 1
    [ "$(id -u)" -eq 0 ] && return
    need_command sudo && { sudo -n true 2>/dev/null || { [ -t 0 ] && sudo -v; }; }
}

need() {
    need_missing=
    for need_package; do
        need_is_present "$need_package" || need_missing="$need_missing $need_package"
    done
    [ -z "$need_missing" ] && return
    if need_may_install; then
        echo "Installing missing packages:$need_missing" >&2
        # One unreachable source fails the update, though the others may have what is needed.
        need_apt update >&2 </dev/null || true
        # shellcheck disable=SC2086
        need_apt install -y --no-install-recommends $need_missing >&2 </dev/null && return
    fi
    echo "Cannot install what is missing. As root, run: apt-get install$need_missing" >&2
    return 1
}
