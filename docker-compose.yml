# A shared pool on one Docker host. See docs/docker.md.
#   docker compose up -d --scale execute=3
#   docker compose exec -u submitter submit bash

x-node: &node
  build:
    context: .
    args: [BASE_IMAGE]
  init: true
  restart: unless-stopped
  # Keep this a minute above SHUTDOWN_GRACEFUL_TIMEOUT.
  stop_grace_period: 70s
  healthcheck:
    test: [CMD, kuntur, health]
    interval: 15s
    timeout: 30s
    start_period: 60s

x-execute: &execute
  <<: *node
  depends_on: [manager, submit]
  environment:
    NODE_CPUS: ${NODE_CPUS:-1}
  mem_limit: ${NODE_MEMORY:-2g}

services:
  manager:
    <<: *node
    command: [start-manager]
    hostname: manager
    volumes:
      - manager:/var/lib/kuntur
      - submit-invitation:/invitations/submit
      - execute-invitation:/invitations/execute

  submit:
    <<: *node
    command: [start-node, submit]
    hostname: submit
    depends_on: [manager]
    working_dir: /home/submitter
    volumes:
      - submit:/var/lib/kuntur
      - home:/home
      - submit-invitation:/invitations/submit:ro

  execute:
    <<: *execute
    command: [start-node, execute]
    volumes:
      # It has no name, so that each replica gets its own.
      - /var/lib/kuntur
      - execute-invitation:/invitations/execute:ro

  backfill:
    <<: *execute
    profiles: [backfill]
    command: [start-node, backfill]
    hostname: backfill
    volumes:
      - backfill:/var/lib/kuntur
      - boinc:/var/lib/kuntur-boinc
      - execute-invitation:/invitations/execute:ro

volumes:
  manager:
  submit:
  home:
  backfill:
  boinc:
  submit-invitation:
  execute-invitation:
