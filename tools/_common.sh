# Shared by the launch scripts. Sets TOOLS and PYTHON, and defines the two launchers.
set -euo pipefail

TOOLS=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
if [[ -z ${PYTHON:-} ]]; then
    # Conda's base environment is on in most shells without anyone having chosen it.
    if [[ -z ${VIRTUAL_ENV:-} && ${CONDA_DEFAULT_ENV:-base} == base && -x $TOOLS/../.venv/bin/python ]]; then
        PYTHON=$(dirname "$TOOLS")/.venv/bin/python
    else
        PYTHON=python3
    fi
fi
PYTHONPATH=$(dirname "$TOOLS")${PYTHONPATH:+:$PYTHONPATH}
export PYTHON PYTHONPATH

usage() {
    echo "usage: $0 $1" >&2
    exit 2
}

# dist RANKS SCRIPT ARGS...
dist() {
    exec "$PYTHON" -m plgvit_mm.cli.launch \
        --nnodes="${NNODES:-1}" --node_rank="${NODE_RANK:-0}" --nproc_per_node="$1" \
        --master_addr="${MASTER_ADDR:-127.0.0.1}" --master_port="${PORT:-29500}" \
        -- "$TOOLS/$2" --launcher pytorch "${@:3}"
}

# slurm PARTITION JOB_NAME SCRIPT ARGS...
slurm() {
    local gpus=${GPUS:-8}
    local per_node=${GPUS_PER_NODE:-$((gpus < 8 ? gpus : 8))}
    if [[ -n ${PORT:-} ]]; then export MASTER_PORT=$PORT; fi
    # SRUN_ARGS is unquoted because it holds several words.
    exec srun -p "$1" --job-name="$2" --gres=gpu:"$per_node" --ntasks="$gpus" --ntasks-per-node="$per_node" \
        --cpus-per-task="${CPUS_PER_TASK:-5}" --kill-on-bad-exit=1 ${SRUN_ARGS:-} \
        "$PYTHON" -u "$TOOLS/$3" --launcher slurm "${@:4}"
}
