# PostgreSQL's image with gpuagg in it. From the top of the repository:
#   docker build -f packaging/Dockerfile --build-arg PG_MAJOR=18 -t gpuagg .
#   docker run --gpus all --shm-size 1g -e POSTGRES_PASSWORD=... gpuagg
ARG PG_MAJOR=18

FROM nvidia/cuda:13.0.1-devel-ubuntu22.04 AS cuda

FROM postgres:$PG_MAJOR-bookworm AS build
RUN apt-get update && apt-get install -y --no-install-recommends g++ make "postgresql-server-dev-$PG_MAJOR"
COPY --from=cuda /usr/local/cuda-13.0 /usr/local/cuda
COPY . /source
RUN mkdir /build && make -C /build -f /source/Makefile -j "$(nproc)" install DESTDIR=/staged

FROM postgres:$PG_MAJOR-bookworm
COPY --from=build /staged /
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
RUN echo "session_preload_libraries = 'gpuagg'" >>/usr/share/postgresql/postgresql.conf.sample
