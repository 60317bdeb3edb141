# A Dask scheduler, and one worker for each of this machine's GPUs.
#
#   docker compose -f docker/compose.yaml up --build -d
#   docker compose -f docker/compose.yaml run --rm gpusw sample --lattice 64x64 \
#       --beta critical -n 1e6 --out run.zarr --scheduler tcp://scheduler:8786
name: gpusw

x-common: &common
  image: gpusw:cuda${CUDA:-13}
  pull_policy: never
  init: true
  networks: [cluster]
  volumes:
    - cache:/cache
    - results:/results

services:
  scheduler:
    <<: *common
    build:
      context: ..
      dockerfile: docker/Dockerfile
      args:
        CUDA: ${CUDA:-13}
    entrypoint: [dask, scheduler]
    command: [--port, "8786", --no-dashboard]

  workers:
    <<: *common
    entrypoint: [dask, cuda, worker]
    command: ["tcp://scheduler:8786", --no-dashboard]
    depends_on: [scheduler]
    restart: on-failure
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: all
              capabilities: [gpu]

  gpusw:
    <<: *common
    profiles: [client]
    depends_on: [workers]

networks:
  # Whoever reaches a Dask scheduler can run code on its workers, so no port is published.
  cluster:
    internal: true

volumes:
  cache:
  results:
