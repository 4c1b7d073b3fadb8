# The Python package with a bucket's driver, for docker/kubernetes/bucket.yaml. From the project's root:
#
#   docker build --file docker/python.Dockerfile --tag tensorwell-python .

ARG BASE_IMAGE=docker.io/library/debian:12-slim

FROM ${BASE_IMAGE} AS build
# s3, gcs or azure, and any others, with commas.
ARG EXTRAS=s3
RUN apt-get update && apt-get install --yes --no-install-recommends ca-certificates g++ git \
    libabsl-dev libhwy-dev libssl-dev libxxhash-dev nlohmann-json3-dev python3-dev python3-venv
COPY . /source
RUN python3 -m venv /opt/tensorwell && /opt/tensorwell/bin/pip install --no-cache-dir "/source[$EXTRAS]"

FROM ${BASE_IMAGE}
RUN apt-get update && apt-get install --yes --no-install-recommends ca-certificates \
    libabsl20220623 libhwy1 libssl3 python3 && rm -r /var/lib/apt/lists
COPY --from=build /opt/tensorwell /opt/tensorwell
ENV PATH=/opt/tensorwell/bin:$PATH
USER 65532:65532
