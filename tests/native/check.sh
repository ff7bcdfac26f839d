#!/usr/bin/env bash
# The engine's tests under the sanitisers, and the kernels of CPUs that this x86 machine is not.
# Usage: check.sh [address] [thread] [arm] [avx512]
# Needs g++ and mtkit's dev extra, and for arm Debian's g++-aarch64-linux-gnu and qemu-user.
set -euo pipefail
cd "$(dirname "$0")/../.."
work=$(mktemp -d) csrc=mtkit/native/csrc
trap 'rm -rf "$work"' EXIT

sanitised() {
  local flags=$1 library=$2 copy=$work/$2
  cmake -S . -B "$copy/build" -DCMAKE_BUILD_TYPE=None -DPython_EXECUTABLE="$(command -v python)" \
    -DCMAKE_CXX_FLAGS="-O0 -g1 -fsanitize=$flags -fno-sanitize-recover=all" \
    -Dnanobind_DIR="$(python -m nanobind --cmake_dir)" >/dev/null
  cmake --build "$copy/build" --parallel "${JOBS:-2}" >/dev/null
  cp -R mtkit "$copy"
  cp "$copy"/build/_core*.so "$copy/mtkit/native"
  local root=$PWD packages fixed_layout=()
  # Older sanitisers fail where addresses are very random, but a container may forbid this remedy.
  if setarch -R true 2>/dev/null; then fixed_layout=(setarch -R); fi
  # Without `site`, and with this folder first on its path, Python takes the copy.
  packages=$(python -c "import sys; print(*sys.path, sep=':')")
  (cd "$copy" && PYTHONPATH=$packages ASAN_OPTIONS=detect_leaks=0 TSAN_OPTIONS=halt_on_error=1 \
    "${fixed_layout[@]}" env LD_PRELOAD="$(g++ -print-file-name="$library.so") $(g++ -print-file-name=libstdc++.so)" \
    python -S -m pytest -qs --noconftest -p no:cacheprovider "$root/tests/native/test_engine.py")
}

# compared COMPILER ISA FLAG...
compared() {
  local compile=("$1" -std=c++20 -O2 -Wno-psabi "-I$csrc") isa=$2 objects=("$work/plain.o" "$work/tested.o")
  shift 2
  "${compile[@]}" -c $csrc/kernels.cpp -DMTKIT_ISA=plain -o "$work/plain.o"
  "${compile[@]}" -c $csrc/kernels.cpp "-DMTKIT_ISA=$isa" "-DMTKIT_${isa^^}" "$@" -o "$work/tested.o"
  "${compile[@]}" -static -ffunction-sections -Wl,--gc-sections "-DTESTED=$isa" \
    tests/native/compare.cpp $csrc/machine.cpp "${objects[@]}" -o "$work/$isa"
}

[ $# -gt 0 ] || set -- address thread arm avx512
for check in "$@"; do
  echo "== $check"
  case $check in
    address) sanitised address,undefined libasan ;;
    thread) sanitised thread libtsan ;;
    arm) compared aarch64-linux-gnu-g++ neon -march=armv8.2-a+dotprod; qemu-aarch64 "$work/neon" ;;
    avx512) compared g++ avx512 -Itests/native/emulated; "$work/avx512" ;;
    *) echo "There is no check $check." >&2; exit 2 ;;
  esac
done
