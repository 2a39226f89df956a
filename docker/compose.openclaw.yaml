# OpenClaw with its sidecar. The prober runs on the host. See docs/docker.md.
#
#   docker compose -f docker/compose.openclaw.yaml up -d
name: openclaw

services:
  openclaw:
    # It runs as user 1000, who must own ~/.openclaw.
    image: ghcr.io/openclaw/openclaw:2026.9.6
    container_name: openclaw
    command: [node, openclaw.mjs, gateway, run]
    restart: unless-stopped
    stop_grace_period: 60s
    network_mode: host
    volumes:
      - ~/.openclaw:/home/node/.openclaw

  readiness:
    image: readiness
    build:
      context: ..
      dockerfile: docker/Dockerfile
    command: [readiness-server, --gateway, openclaw, --home, /home/node/.openclaw]
    restart: unless-stopped
    # It must share a network with the gateway to ask its API.
    network_mode: host
    user: 1000:1000
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    environment:
      # This leaves the usual port to a sidecar for Hermes.
      READINESS_LISTEN: 127.0.0.1:8651
      READINESS_TOKEN_FILE: /run/secrets/token
      READINESS_PROBER_STATE_DIR: /run/prober
    secrets: [token]
    volumes:
      - ~/.openclaw:/home/node/.openclaw:ro
      - ~/.local/state/readiness/container:/var/lib/readiness
      # Read-only, since this folder tells the prober what to run on the host.
      - ~/.local/state/readiness:/run/prober:ro

secrets:
  token:
    file: ~/.config/readiness/token
