# shellcheck shell=bash
# Sourced from the repository's root: installs what the tests and linters need, unless it is there
# already, and puts the Python environment on the path.

lists() {
    cat "$@" | grep -v -e '^#' -e '^[[:space:]]*$' | sort -u
}

install_packages() {
    local package missing=() as_root=()
    if ! command -v apt-get >/dev/null; then
        echo "note: this is not Debian; install the equivalents of scripts/packages/*.txt yourself" >&2
        return
    fi
    for package in $(lists scripts/packages/*.txt); do
        dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' || missing+=("$package")
    done
    if ((${#missing[@]})); then
        ((EUID == 0)) || as_root=(sudo)
        "${as_root[@]}" apt-get update -qq
        "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qqy --no-install-recommends "${missing[@]}"
    fi
}

install_python_packages() {
    local venv=${XDG_CACHE_HOME:-$HOME/.cache}/corefield/test-venv wanted
    wanted=$(lists scripts/requirements/*.txt)
    if [[ $wanted != "$(cat "$venv/installed.txt" 2>/dev/null)" ]]; then
        python3 -m venv --clear "$venv"
        "$venv/bin/pip" install --quiet --disable-pip-version-check -r <(echo "$wanted")
        echo "$wanted" >"$venv/installed.txt"
    fi
    export PATH=$venv/bin:$PATH
}

install_packages
install_python_packages
