#!/usr/bin/env bash
# usage: setup.sh FOLDER
# Leaves FOLDER/llama-server and FOLDER/model.gguf, and says what it downloads before it does.
# What is already there is left alone.
set -euo pipefail

llama_build=9222
model=HuggingFaceTB/SmolLM2-135M-Instruct

say() { echo "$*" >&2; }
has() { command -v "$1" >/dev/null; }
fail() {
  say "error: $*"
  exit 1
}

# usage: download URL FILE
download() {
  has curl || fail "curl is needed to download $1"
  [ -f "$2" ] || { curl --fail --location --retry 3 --progress-bar --output "$2.part" "$1" && mv "$2.part" "$2"; }
}

# usage: link_programs BIN_FOLDER
link_programs() {
  "$1/llama-server" --version >/dev/null 2>&1 || return
  [ ! -x "$1/llama-quantize" ] || ln -sf "$1/llama-quantize" llama-quantize
  ln -sf "$1/llama-server" llama-server
}

from_path() {
  has llama-server && link_programs "$(dirname "$(command -v llama-server)")"
}

from_conda_forge() {
  local conda
  conda=$(command -v micromamba || command -v mamba || command -v conda) || return
  say "Installing llama.cpp from conda-forge into $PWD (about 1 GB on disk)."
  rm -rf conda
  "$conda" create --quiet --yes --prefix "$PWD/conda" --override-channels --channel conda-forge \
    "llama.cpp=$llama_build=cpu*" >&2 && link_programs "$PWD/conda/bin"
}

from_homebrew() {
  has brew || return
  say "Running: brew install llama.cpp"
  brew install llama.cpp >&2 && link_programs "$(brew --prefix)/bin"
}

from_makers() {
  local platform url server
  case "$(uname -sm)" in
    "Darwin arm64") platform=macos-arm64 ;;
    "Darwin x86_64") platform=macos-x64 ;;
    "Linux x86_64") platform=ubuntu-x64 ;;
    "Linux aarch64") platform=ubuntu-arm64 ;;
    *) return 1 ;;
  esac
  url=https://github.com/ggml-org/llama.cpp/releases/download/b$llama_build/llama-b$llama_build-bin-$platform.tar.gz
  say "Downloading llama.cpp from $url into $PWD."
  download "$url" llama.tar.gz && mkdir -p release && tar -xzf llama.tar.gz -C release || return
  server=$(find "$PWD/release" -name llama-server | head -n 1)
  link_programs "$(dirname "$server")"
}

make_model() {
  local file
  has python3 || fail "python3 is needed to convert the model; or put any GGUF model at $PWD/model.gguf"
  say "Downloading $model (270 MB, Apache-2.0) from Hugging Face into $PWD."
  mkdir -p weights
  for file in config.json tokenizer.json tokenizer_config.json model.safetensors; do
    download "${HF_ENDPOINT:-https://huggingface.co}/$model/resolve/main/$file" "weights/$file" ||
      fail "could not download $file; run this again, or put any GGUF model at $PWD/model.gguf"
  done
  python3 "$here/to_gguf.py" weights weights/model.gguf
  # Eight-bit weights run several times as fast on a CPU.
  if [ -x llama-quantize ]; then
    ./llama-quantize weights/model.gguf weights/small.gguf Q8_0 >quantize.log 2>&1 ||
      fail "llama-quantize failed; see $PWD/quantize.log"
    mv weights/small.gguf weights/model.gguf
  fi
  mv weights/model.gguf model.gguf
  rm -r weights
}

here=$(cd "$(dirname "$0")" && pwd)
mkdir -p "${1:?usage: setup.sh FOLDER}"
cd "$1"

[ -x llama-server ] || from_path || from_conda_forge || from_homebrew || from_makers ||
  fail "could not set up llama.cpp. Put its llama-server on the PATH (https://github.com/ggml-org/llama.cpp), then run this again."
[ -f model.gguf ] || make_model
