# Three NATS nodes that sync every commit, two coordinators, and workers.
#
#   docker compose up --build --detach --scale worker=5
#   docker compose cp access:/keys/operator.nk .
#   stagebell start review "Prior to lunch, we are able to talk." --wait --nkey operator.nk
#
# FLOWS names another folder of definitions. Their commands must be in the image: see Dockerfile.
# A service that you add reaches the HTTP API at http://coordinator:4280/v1, with a token from /keys.
# OFFER names the machines that a submitter's token may start.
name: stagebell

x-health: &health { interval: 5s, timeout: 3s, retries: 6, start_period: 1m }

x-node: &node
  image: nats:2.15.3-alpine
  command: [nats-server, --config, /etc/nats/nats.conf]
  restart: unless-stopped
  depends_on: { access: { condition: service_completed_successfully } }
  healthcheck:
    <<: *health
    test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8222/healthz"]

x-node-environment: &node-environment
  CLIENT_ADDRESS: 0.0.0.0:4222
  CLUSTER_ADDRESS: 0.0.0.0:6222
  MONITOR_ADDRESS: 0.0.0.0:8222
  STORE_DIR: '"/data"' # the server parses each value, and would take a bare / for a comment

# Coordinators and workers wait for the nodes by themselves, and keep nothing that cannot be made again.
x-stagebell: &stagebell
  build: .
  init: true
  restart: unless-stopped
  depends_on: [nats-1, nats-2, nats-3]

x-flows: &flows "${FLOWS:-./examples/review}:/flows:ro"
x-url: &url nats://nats-1:4222,nats://nats-2:4222,nats://nats-3:4222

services:
  # Makes the keys the first time, and hands each service only what is its own.
  access:
    build: .
    command:
      - sh
      - -ec
      - |
        stagebell access /keys /flows --routes nats-1:6222,nats-2:6222,nats-3:6222
        cp /keys/server.conf /keys/cluster.conf /for-nodes
        cp /keys/coordinator.nk /keys/tokens.json /for-coordinator
        cp /keys/worker.nk /for-worker
    volumes: [*flows, "keys:/keys", "for-nodes:/for-nodes", "for-coordinator:/for-coordinator", "for-worker:/for-worker"]

  nats-1:
    <<: *node
    environment: { <<: *node-environment, NODE_NAME: nats-1 }
    ports: ["127.0.0.1:4222:4222"]
    volumes: ["./deploy/nats.conf:/etc/nats/nats.conf:ro", "for-nodes:/etc/nats/access:ro", "nats-1:/data"]
  nats-2:
    <<: *node
    environment: { <<: *node-environment, NODE_NAME: nats-2 }
    ports: ["127.0.0.1:4223:4222"]
    volumes: ["./deploy/nats.conf:/etc/nats/nats.conf:ro", "for-nodes:/etc/nats/access:ro", "nats-2:/data"]
  nats-3:
    <<: *node
    environment: { <<: *node-environment, NODE_NAME: nats-3 }
    ports: ["127.0.0.1:4224:4222"]
    volumes: ["./deploy/nats.conf:/etc/nats/nats.conf:ro", "for-nodes:/etc/nats/access:ro", "nats-3:/data"]

  coordinator:
    <<: *stagebell
    command:
      [stagebell, serve, /flows, --no-workers, --index, /index,
       --http, "0.0.0.0:4280", --http-host, coordinator, --offer, "${OFFER:-review}",
       --monitor, "http://nats-1:8222,http://nats-2:8222,http://nats-3:8222"]
    environment: { NATS_URL: *url, NATS_NKEY: /for-coordinator/coordinator.nk }
    # Each replica locks an index of its own in the volume, and finds one up to date when it is made anew.
    volumes: [*flows, "for-coordinator:/for-coordinator:ro", "index:/index"]
    deploy: { replicas: 2 }
    healthcheck:
      <<: *health
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:4280/readyz"]

  worker:
    <<: *stagebell
    command: [stagebell, worker, /flows]
    environment: { NATS_URL: *url, NATS_NKEY: /for-worker/worker.nk }
    volumes: [*flows, "for-worker:/for-worker:ro"]
    deploy: { replicas: 2 }
    stop_grace_period: 1m # for running calls to finish; after it they go to another worker

volumes:
  keys:
  for-nodes:
  for-coordinator:
  for-worker:
  index:
  nats-1:
  nats-2:
  nats-3:
