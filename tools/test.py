#!/usr/bin/env python3
"""The same as `plgvit test`."""

from _bootstrap import run

if __name__ == '__main__':
    run('test')
