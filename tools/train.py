#!/usr/bin/env python3
"""The same as `plgvit train`."""

from _bootstrap import run

if __name__ == '__main__':
    run('train')
