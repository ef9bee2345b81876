#!/usr/bin/env bash
# Installs minrisk into a clean environment outside the checkout, and runs the main job there. It needs uv.
#   git:   from the last commit's URL, with the newest dependencies.
#   wheel: from a wheel, with the lowest declared dependencies, and nowhere to write a cache.
set -euo pipefail
checkout="$(cd "$(dirname "$0")/.." && pwd)"
scratch="$(mktemp -d)"
trap 'find "$scratch" -type d -exec chmod u+w {} +; rm -rf "$scratch"' EXIT
mkdir "$scratch/home" "$scratch/work"
cd "$scratch/work"
cp "$checkout"/examples/loans/*.csv "$checkout/scripts/main_job.py" .

case "${1:-}" in
git)
    source="git+file://$checkout" resolution=highest
    ;;
wheel)
    uv build --quiet --out-dir ../dist "$checkout" # By way of the source distribution.
    source="$(echo ../dist/*.whl)" resolution=lowest-direct
    ;;
*)
    echo "Usage: $0 git|wheel" >&2
    exit 2
    ;;
esac

# uv is quick with the dependencies. minrisk itself goes in by pip, as it does for most users.
uv venv --quiet --seed --python "$(command -v python3)" ../env
uv pip install --quiet --python ../env --resolution "$resolution" --requirement "$checkout/pyproject.toml"
../env/bin/pip install --quiet "$source"

as_user=(env -u PYTHONPATH -u NUMBA_CACHE_DIR -u XDG_CACHE_HOME HOME="$scratch/home")
if [ "$1" = wheel ]; then
    package="$(echo ../env/lib/python*/site-packages/minrisk)"
    chmod -R a-w "$package" ../home
    if [ "$(id -u)" = 0 ]; then # Root heeds permissions only without this capability.
        as_user+=(setpriv --bounding-set=-dac_override --inh-caps=-dac_override)
    fi
    "${as_user[@]}" test ! -w "$package"
fi
"${as_user[@]}" ../env/bin/python main_job.py
echo "The install from $1 runs the main job."
