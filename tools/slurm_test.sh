#!/usr/bin/env bash
source "$(dirname "$0")/_common.sh"
(($# >= 4)) || usage 'PARTITION JOB_NAME CONFIG CHECKPOINT [test.py arguments]'
slurm "$1" "$2" test.py "${@:3}"
