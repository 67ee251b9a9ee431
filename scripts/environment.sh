# Sourced by the other scripts. `use_environment NAME EXTRAS` makes .venv-NAME in the checkout, installs
# the project in it, and puts it first on PATH. It installs again only when pyproject.toml has changed.

CHECKOUT="$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)"

use_environment() {
    local folder="$CHECKOUT/.venv-$1" project="$CHECKOUT${2:+[$2]}"
    local stamp="$project $(cksum < "$CHECKOUT/pyproject.toml")"
    if [ "$(cat "$folder/installed" 2> /dev/null)" != "$stamp" ]; then
        echo "Installing into $folder" >&2
        "${PYTHON:-python3}" -m venv --clear "$folder"
        "$folder/bin/python" -m pip install --quiet --disable-pip-version-check --editable "$project"
        echo "$stamp" > "$folder/installed"
    fi
    export PATH="$folder/bin:$PATH"
}
