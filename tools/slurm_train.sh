#!/usr/bin/env bash
source "$(dirname "$0")/_common.sh"
(($# >= 3)) || usage 'PARTITION JOB_NAME CONFIG [WORK_DIR] [train.py arguments]'
# MMDetection's script takes a work folder as its fourth argument, and MMSegmentation's does not.
if [[ ${4:--} != -* ]]; then set -- "${@:1:3}" --work-dir "${@:4}"; fi
slurm "$1" "$2" train.py "${@:3}"
