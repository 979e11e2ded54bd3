#!/usr/bin/env bash
source "$(dirname "$0")/_common.sh"
[[ ${3:-} =~ ^[1-9][0-9]*$ ]] || usage 'CONFIG CHECKPOINT GPUS [test.py arguments]'
dist "$3" test.py "$1" "$2" "${@:4}"
