# Lets execute nodes hold their jobs with cgroups. See docs/docker.md for what that gives away.
#   docker compose -f docker-compose.yml -f docker/cgroups.yml up -d

services:
  execute: &with-cgroups
    entrypoint: [with-cgroups]
    cap_add: [SYS_ADMIN]
    # The engine's own profile forbids every mount.
    security_opt: ["apparmor:unconfined"]
  backfill: *with-cgroups
