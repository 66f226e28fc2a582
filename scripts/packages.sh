# shellcheck shell=bash
# The other scripts source this file. It lists the Debian packages that they need, and has the
# functions that install those and build the project.

BUILD_PACKAGES=(gcc libc6-dev make cmake pkg-config libsodium-dev libglib2.0-dev libyaml-dev
    libjansson-dev libssl-dev libhiredis-dev libnghttp2-dev libprotobuf-c-dev protobuf-c-compiler
    libcurl4-openssl-dev libsystemd-dev libyajl-dev libsqlite3-dev libcsv-dev zlib1g-dev
    libarchive-dev libjs-chart.js scdoc tzdata ca-certificates)
DEB_PACKAGES=(dpkg-dev file)
# shellcheck disable=SC2034
TEST_PACKAGES=(g++ binutils libcmocka-dev python3-pytest python3-pytest-xdist python3-cryptography
    python3-jwt python3-jwcrypto haproxy python3-websockets python3-selenium chromium chromium-driver nginx-light curl wrk
    faketime libnss-wrapper caddy redis-server redis-tools python3-redis python3-grpcio python3-protobuf
    protobuf-compiler libprotobuf-dev python3-h2 python3-jsonschema python3-yaml python3-requests
    gunicorn nghttp2-client sqlite3 git python3-dev python3-setuptools python3-wheel python3-pip mypy
    python3-flask python3-fastapi python3-django python3-uvicorn golang-go
    golang-github-gomodule-redigo-dev zstd lz4 apache2-bin "${DEB_PACKAGES[@]}")

is_installed() {
    [[ $(dpkg-query --show --showformat='${db:Status-Status}' "$1" 2>/dev/null) == installed ]]
}

as_root() {
    if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

# Debian 12 has no libllhttp-dev, but its node-llhttp package has the C sources.
llhttp_package() {
    if apt-cache show libllhttp-dev >/dev/null 2>&1; then
        echo libllhttp-dev
    else
        echo node-llhttp
    fi
}

# Installs any missing build dependencies, and the given packages. Messages go to standard error.
install_packages() {
    local wanted=("${BUILD_PACKAGES[@]}" "$@") missing=() package
    if ! command -v apt-get >/dev/null; then
        echo "There is no apt here. If what follows fails, install your system's equivalents of:" \
            "${wanted[*]} libllhttp-dev" >&2
        return
    fi
    for package in "${wanted[@]}"; do
        is_installed "$package" || missing+=("$package")
    done
    local has_llhttp=true
    is_installed libllhttp-dev || [[ -f /usr/share/llhttp/llhttp.c ]] || has_llhttp=false
    if ((${#missing[@]} == 0)) && $has_llhttp; then
        return
    fi
    if ((EUID != 0)) && ! command -v sudo >/dev/null; then
        $has_llhttp || missing+=("$(llhttp_package)")
        echo "Packages are missing. As root, run: apt-get install ${missing[*]}" >&2
        return 1
    fi
    echo "Packages are missing; updating the package list." >&2
    as_root apt-get update -qq >&2
    $has_llhttp || missing+=("$(llhttp_package)")
    echo "Installing: ${missing[*]}" >&2
    as_root env DEBIAN_FRONTEND=noninteractive \
        apt-get install -y -qq --no-install-recommends "${missing[@]}" </dev/null >/dev/null
}

# Unpacks promtool into build-tools, because installing its package would start a Prometheus server.
unpack_promtool() {
    if command -v promtool >/dev/null || [[ -x build-tools/usr/bin/promtool ]]; then
        return
    fi
    mkdir -p build-tools
    (
        cd build-tools || exit
        apt-get download -qq prometheus 2>/dev/null ||
            { as_root apt-get update -qq && apt-get download -qq prometheus; }
        apt-get download -qq promtool 2>/dev/null || true # a separate package in Debian 13
        for package in *.deb; do dpkg-deb --extract "$package" .; done
    )
}

# Installs the npm packages that the tests run as peers, also into build-tools.
install_node_peers() {
    cmp -s tests/node/package.json build-tools/node/package.json && return
    command -v npm >/dev/null || install_packages npm
    mkdir -p build-tools/node.new
    cp tests/node/package.json build-tools/node.new
    npm install --prefix build-tools/node.new --no-package-lock --ignore-scripts --no-audit \
        --no-fund --loglevel=error >&2
    rm -rf build-tools/node
    mv build-tools/node.new build-tools/node
}

# build FOLDER TARGET [CMAKE_OPTION...] configures and builds. It shows the output only on failure.
build() {
    local root folder=$1 target=$2 output
    root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
    shift 2
    [[ -x $folder/lifeguard ]] || echo "Building in $folder" >&2
    if ! output=$(cmake -S "$root" -B "$folder" "$@" 2>&1 &&
        cmake --build "$folder" --target "$target" --parallel "$(nproc)" 2>&1); then
        echo "$output" >&2
        return 1
    fi
}
