# Both programs and the libraries that they load, on current gRPC. From the project's root:
#
#   docker build --file docker/Dockerfile --tag tensorwell .
#
# Podman also needs `--format docker`, or it drops the health check. Behind a proxy that inspects
# TLS, add `--secret id=ca-bundle,src=FILE`.

# Any Debian image with micromamba and CA certificates will do.
ARG BUILD_IMAGE=docker.io/mambaorg/micromamba:2

FROM ${BUILD_IMAGE} AS toolchain
USER root
ENV TOOLCHAIN=/root/.cache/tensorwell/conda
WORKDIR /source
COPY environment.yml ./
RUN --mount=type=secret,id=ca-bundle \
    if [ -s /run/secrets/ca-bundle ]; then export MAMBA_SSL_VERIFY=/run/secrets/ca-bundle; fi \
    && micromamba create --yes --quiet --prefix "$TOOLCHAIN" --file environment.yml \
    && micromamba clean --yes --quiet --all

FROM toolchain AS build
COPY CMakeLists.txt LICENSE ./
COPY cmake cmake
COPY core core
COPY proto proto
COPY server server
COPY client client
RUN --mount=type=cache,target=/var/cache/ccache \
    CCACHE_DIR=/var/cache/ccache micromamba run --prefix "$TOOLCHAIN" sh -ec ' \
      cmake -S . -B build -G Ninja -DBUILD_TESTING=OFF -DCMAKE_PREFIX_PATH="$TOOLCHAIN"; \
      cmake --build build --parallel "$(nproc)" --target tensorwell-server tensorwell_cli'
COPY docker/assemble-root docker/
RUN micromamba run --prefix "$TOOLCHAIN" docker/assemble-root build /image

FROM scratch
LABEL org.opencontainers.image.title=tensorwell \
      org.opencontainers.image.description="Deterministic random tensors over gRPC" \
      org.opencontainers.image.licenses=Apache-2.0
COPY --from=build /image /
# Inside a container, loopback is out of everyone's reach. Publishing the port decides who may call.
ENV PATH=/usr/bin TENSORWELL_LISTEN=0.0.0.0:50051
USER 65532:65532
WORKDIR /data
EXPOSE 50051
HEALTHCHECK --interval=10s --timeout=10s --start-period=5s \
    CMD ["tensorwell", "health", "--server", "127.0.0.1:50051"]
ENTRYPOINT ["tensorwell-server"]
