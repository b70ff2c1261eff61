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

# enter_foreign_apt ARCHITECTURE FOLDER: moves to a new folder, which has apt's lists for that
# architecture. The system's lists and packages stay as they are.
enter_foreign_apt() {
    rm -rf "$2"
    mkdir -p "$2/lists/partial"
    cd "$2"
    foreign_apt=(-o "APT::Architecture=$1" -o "APT::Architectures=$1" -o Dir::Cache=.
        -o "Dir::State::Lists=$2/lists" -o Dir::State::Status=/dev/null -o APT::Sandbox::User=)
    apt-get -qq "${foreign_apt[@]}" update
}

# unpack_foreign_packages DESTINATION PACKAGE...: for use after enter_foreign_apt.
unpack_foreign_packages() {
    local package
    apt-get -qq "${foreign_apt[@]}" download "${@:2}"
    mkdir -p "$1"
    for package in *.deb; do
        dpkg --extract "$package" "$1"
        rm "$package"
    done
}

# unpack_foreign_kernel ARCHITECTURE: its image goes to guest/vmlinuz, and the rest to kernel/.
unpack_foreign_kernel() {
    local package
    package=$(apt-cache "${foreign_apt[@]}" depends "linux-image-$1" | sed -n 's/^ *Depends: //p')
    unpack_foreign_packages kernel "$package"
    mkdir -p guest
    mv kernel/boot/vmlinuz-* guest/vmlinuz
}

# Unpacks a guest's kernel and programs, which the tests make an initramfs of.
fetch_guest() (
    local guest=$tools/guest-$1
    [[ -d $guest ]] && return
    enter_foreign_apt "$1" "$guest.part"
    unpack_foreign_kernel "$1"
    unpack_foreign_packages guest/root busybox-static util-linux libcap-ng0 libc6 libgcc-s1 \
        libstdc++6 libbpf1 libelf1 zlib1g libdeflate0 libzstd1 liblzma5 libtraceevent1
    rm -r guest/root/usr/share guest/root/usr/lib/*/gconv
    mv guest "$guest"
    rm -r "$guest.part"
)

# conda_install FOLDER PACKAGE=VERSION [OPTION...]: a program from conda-forge, under build/tools.
conda_install() {
    [[ $(cat "$tools/$1/installed" 2>/dev/null) != "$2" ]] || return 0
    if ! command -v micromamba >/dev/null; then
        echo "micromamba is not installed, so the tests that need $2 will be skipped" >&2
        return 0
    fi
    rm -rf "${tools:?}/$1"
    micromamba create --quiet --yes --prefix "$tools/$1" --channel conda-forge "${@:2}"
    echo "$2" >"$tools/$1/installed"
}

# An OpenTelemetry Collector, to send profiles to. Unoptimised, it compiles sooner.
build_collector() {
    local version go=go
    version=$(cat tests/tools/collector/* | cksum)
    [[ $(cat "$tools/otel-collector.version" 2>/dev/null) != "$version" ]] || return 0
    if ! go list -C tests/tools/collector -m &>/dev/null; then # Debian 12's Go is too old for it.
        go=$tools/go/bin/go
        conda_install go go=1.26.3 --no-deps
        [[ -x $go ]] || return 0
    fi
    CGO_ENABLED=0 "$go" build -C tests/tools/collector -gcflags='all=-N -l -dwarf=false' \
        -ldflags='-s -w' -o "$tools/bin/otel-collector"
    echo "$version" >"$tools/otel-collector.version"
}

build() {
    cmake --preset "$1" >/dev/null
    cmake --build --preset "$1"
}
