#!/bin/sh
# Stands in for tilec-worker (see runtime/worker/protocol.h), and compiles with clang-22.
set -eu
case $2 in
hsaco) output= ;;
asm) output=-S ;;
*) exec "$REAL_WORKER" "$@" ;;
esac
target=$3
shift 3
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
clang-22 -x hip --offload-device-only --no-gpu-bundle-output --offload-arch="$target" \
    -O3 -nogpuinc -nogpulib -fwrapv $output "$@" - -o "$folder/result"
cat "$folder/result" >&3
printf 'tilec-worker 1' >&3
