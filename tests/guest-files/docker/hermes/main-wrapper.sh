#!/bin/sh
# Hermes looks for this script's name among the processes, to learn the container's command.
command -v "$1" >/dev/null || set -- hermes "$@"
HOME=/opt/data exec s6-setuidgid hermes "$@"
