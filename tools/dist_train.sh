#!/usr/bin/env bash
source "$(dirname "$0")/_common.sh"
[[ ${2:-} =~ ^[1-9][0-9]*$ ]] || usage 'CONFIG GPUS [train.py arguments]'
dist "$2" train.py "$1" "${@:3}"
