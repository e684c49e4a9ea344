# Three NATS nodes that sync every commit, two coordinators, and workers.
#
#   docker compose up --build --detach --scale worker=5
#   stagebell start review "Prior to lunch, we are able to talk." --wait
#
# FLOWS names another folder of definitions. Their commands must be in the image: see Dockerfile.
name: stagebell

x-node: &node
  image: nats:2.15.3-alpine
  command: [nats-server, --config, /etc/nats/nats.conf]
  restart: unless-stopped

x-node-environment: &node-environment
  CLIENT_ADDRESS: 0.0.0.0:4222
  CLUSTER_ADDRESS: 0.0.0.0:6222
  CLUSTER_ROUTES: '["nats://nats-1:6222", "nats://nats-2:6222", "nats://nats-3:6222"]'
  STORE_DIR: '"/data"' # the server parses each value, and would take a bare / for a comment

# Coordinators and workers wait for the nodes by themselves, and keep no state.
x-stagebell: &stagebell
  build: .
  init: true
  restart: unless-stopped
  depends_on: [nats-1, nats-2, nats-3]
  environment:
    NATS_URL: nats://nats-1:4222,nats://nats-2:4222,nats://nats-3:4222
  volumes: ["${FLOWS:-./examples/review}:/flows:ro"]

services:
  nats-1:
    <<: *node
    environment: { <<: *node-environment, NODE_NAME: nats-1 }
    ports: ["127.0.0.1:4222:4222"]
    volumes: ["./deploy/nats.conf:/etc/nats/nats.conf:ro", "nats-1:/data"]
  nats-2:
    <<: *node
    environment: { <<: *node-environment, NODE_NAME: nats-2 }
    ports: ["127.0.0.1:4223:4222"]
    volumes: ["./deploy/nats.conf:/etc/nats/nats.conf:ro", "nats-2:/data"]
  nats-3:
    <<: *node
    environment: { <<: *node-environment, NODE_NAME: nats-3 }
    ports: ["127.0.0.1:4224:4222"]
    volumes: ["./deploy/nats.conf:/etc/nats/nats.conf:ro", "nats-3:/data"]

  coordinator:
    <<: *stagebell
    command: [stagebell, serve, /flows, --no-workers]
    deploy: { replicas: 2 }

  worker:
    <<: *stagebell
    command: [stagebell, worker, /flows]
    deploy: { replicas: 2 }
    stop_grace_period: 1m # for running calls to finish; after it they go to another worker

volumes:
  nats-1:
  nats-2:
  nats-3:
