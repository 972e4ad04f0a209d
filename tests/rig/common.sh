# shellcheck shell=bash
# Sourced by the scripts beside it.

# Where the real programs are installed.
export RELAY_RIG=${RELAY_RIG:-$HOME/.cache/relay-rig}

# usage: npm_pins FOLDER NAME@VERSION...
npm_pins() {
  local folder=$1 pin missing=()
  shift
  for pin; do
    grep -qsE "\"${pin%@*}\": \"\^?${pin##*@}\"" "$folder/package.json" || missing+=("$pin")
  done
  [ ${#missing[@]} = 0 ] ||
    npm install --loglevel=error --no-audit --no-fund --save-exact --prefix "$folder" "${missing[@]}"
}

# usage: pip_pins VENV NAME==VERSION...
pip_pins() {
  local venv=$1 pin name missing=()
  shift
  [ -x "$venv/bin/pip" ] || python3 -m venv "$venv"
  for pin; do
    name=${pin%==*}
    compgen -G "$venv/lib/*/site-packages/${name//-/_}-${pin#*==}.dist-info" >/dev/null ||
      missing+=("$pin")
  done
  [ ${#missing[@]} = 0 ] ||
    "$venv/bin/pip" install --quiet --disable-pip-version-check "${missing[@]}"
}
