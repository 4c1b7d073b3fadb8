# Build the image first: see Dockerfile.
#
# Two replicas, on this machine's ports 50051 and 50052:
#
#   docker compose --file docker/compose.yaml up --detach --wait
#
# Three workers that write plan.json's dataset into a volume, and then a check of the whole:
#
#   docker compose --file docker/compose.yaml --profile dataset run --rm verify
name: tensorwell

x-container: &container
  image: ${TENSORWELL_IMAGE:-tensorwell}
  # No image is published, so one of this name in a registry would be a stranger's.
  pull_policy: never
  read_only: true
  cap_drop: [ALL]
  security_opt: [no-new-privileges]
  cpus: 1
  mem_limit: 512m

x-replica: &replica
  <<: *container
  restart: unless-stopped
  # Above the bound in docs/reference/server.md, for the default flags.
  mem_limit: 1536m
  # Longer than the server's 10 s drain.
  stop_grace_period: 15s

x-worker: &worker
  <<: *container
  profiles: [dataset]
  entrypoint: [tensorwell, dataset]
  network_mode: none
  healthcheck:
    disable: true
  volumes:
    - ${TENSORWELL_PLAN:-./plan.json}:/plan.json:ro
    - ${TENSORWELL_DATASET:-dataset}:/data

services:
  replica-1:
    <<: *replica
    ports: ["127.0.0.1:${TENSORWELL_PORT_1:-50051}:50051"]
  replica-2:
    <<: *replica
    ports: ["127.0.0.1:${TENSORWELL_PORT_2:-50052}:50051"]

  worker-0:
    <<: *worker
    command: [write, /plan.json, /data, --worker, 0/3]
  worker-1:
    <<: *worker
    command: [write, /plan.json, /data, --worker, 1/3]
  worker-2:
    <<: *worker
    command: [write, /plan.json, /data, --worker, 2/3]
  verify:
    <<: *worker
    command: [verify, /data]
    depends_on:
      worker-0: {condition: service_completed_successfully}
      worker-1: {condition: service_completed_successfully}
      worker-2: {condition: service_completed_successfully}

volumes:
  dataset:
