# shellcheck shell=bash
# What the scripts share. They all work from the top of the checkout.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
tools=$PWD/build/tools
export PATH=$tools/python/bin:$tools/bin:$tools/node/node_modules/.bin:$PATH

# Installs those of the Debian packages that are missing.
install_packages() {
    local package missing=() as_root=()
    for package in "$@"; do
        [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
            missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    ((EUID == 0)) || as_root=(sudo)
    echo "Installing ${missing[*]}" >&2
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# Installs the groups of scripts/packages.txt whose headings match the pattern.
install_groups() {
    local packages
    mapfile -t packages < <(awk -v wanted="$1" \
        '/^#/ { on = $0 ~ wanted; next } on { for (i = 1; i <= NF; i++) print $i }' \
        scripts/packages.txt)
    install_packages "${packages[@]}"
}

build() {
    cmake --preset "$1" >/dev/null
    cmake --build --preset "$1"
}
