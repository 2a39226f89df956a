# Hermes with its sidecar. The prober runs on the host, with prober.toml. See docs/docker.md.
#
#   HERMES_UID=$(id -u) HERMES_GID=$(id -g) docker compose -f docker/compose.yaml up -d
name: hermes

services:
  hermes:
    image: nousresearch/hermes-agent:v0.22.2
    container_name: hermes
    command: [gateway, run]
    restart: unless-stopped
    stop_grace_period: 60s
    network_mode: host
    environment:
      HERMES_UID: ${HERMES_UID:?set it to the owner of ~/.hermes}
      HERMES_GID: ${HERMES_GID:?set it to the group of ~/.hermes}
    volumes:
      - ~/.hermes:/opt/data

  readiness:
    image: readiness
    build:
      context: ..
      dockerfile: docker/Dockerfile
    restart: unless-stopped
    # It must share a network with the gateway to ask its API. With `service:hermes`, each restart of
    # that container would leave the sidecar behind in a dead network.
    network_mode: host
    user: ${HERMES_UID}:${HERMES_GID}
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    environment:
      READINESS_LISTEN: 127.0.0.1:8641
      READINESS_TOKEN_FILE: /run/secrets/token
      READINESS_PROBER_STATE_DIR: /run/prober
    secrets: [token]
    volumes:
      - ~/.hermes:/opt/data:ro
      # The sidecar writes its history and its JWT secret here.
      - ~/.local/state/readiness/container:/var/lib/readiness
      # Read-only, since this folder tells the prober what to run on the host.
      - ~/.local/state/readiness:/run/prober:ro

secrets:
  token:
    file: ~/.config/readiness/token
