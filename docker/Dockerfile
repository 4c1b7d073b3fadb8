# The programs of scripts/build-programs, and glibc. From the project's root:
#
#   docker build --file docker/Dockerfile --tag tensorwell .
#
# If you have run that script or scripts/build-wheel, `--build-arg PROGRAMS=prebuilt` takes what it
# built. Podman also needs `--format docker`, or it drops the health check. Behind a proxy that
# inspects TLS, add `--secret id=ca-bundle,src=FILE`.

# Any Debian image with CA certificates will do. To compile, it also needs micromamba.
ARG BUILD_IMAGE=docker.io/mambaorg/micromamba:2
ARG PROGRAMS=compiled

FROM ${BUILD_IMAGE} AS compiled
USER root
WORKDIR /source
COPY environment.yml ./
COPY scripts/common.sh scripts/
RUN --mount=type=secret,id=ca-bundle \
    if [ -s /run/secrets/ca-bundle ]; then export MAMBA_SSL_VERIFY=/run/secrets/ca-bundle; fi \
    && bash -c 'source scripts/common.sh && install_conda_toolchain'
COPY CMakeLists.txt LICENSE ./
COPY cmake cmake
COPY core core
COPY proto proto
COPY server server
COPY client client
COPY scripts scripts
RUN --mount=type=cache,target=/var/cache/ccache CCACHE_DIR=/var/cache/ccache scripts/build-programs

FROM scratch AS prebuilt
COPY build-programs/prefix /source/build-programs/prefix

FROM ${PROGRAMS} AS programs

FROM ${BUILD_IMAGE} AS root
USER root
COPY --from=programs /source/build-programs/prefix /image/usr
COPY docker/add-base /
RUN /add-base /image

FROM scratch
LABEL org.opencontainers.image.title=tensorwell \
      org.opencontainers.image.description="Deterministic random tensors over gRPC" \
      org.opencontainers.image.licenses=Apache-2.0
COPY --from=root /image /
# Inside a container, loopback is out of everyone's reach. Publishing the port decides who may call.
ENV PATH=/usr/bin TENSORWELL_LISTEN=0.0.0.0:50051
USER 65532:65532
WORKDIR /data
EXPOSE 50051
HEALTHCHECK --interval=10s --timeout=10s --start-period=5s \
    CMD ["tensorwell", "health", "--server", "127.0.0.1:50051"]
ENTRYPOINT ["tensorwell-server"]
