# Sourced first by every script. Moves to the repository root.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.."

TARGET=$(realpath -m "${CARGO_TARGET_DIR:-target}")

say() { printf '%s\n' "$*" >&2; }
die() { say "error: $*"; exit 1; }
have() { command -v "$1" >/dev/null; }

# The milliseconds on the `time:` line that an example printed on stdin.
example_time() { awk '$1 == "time:" { print $2; found = 1 } END { exit !found }'; }

# compile_example NVCC NAME DIR: builds DIR/NAME with default flags.
compile_example() {
    mkdir -p "$3"
    say "nvcc examples/$2.cu"
    "$1" "examples/$2.cu" -o "$3/$2"
}
