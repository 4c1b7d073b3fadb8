version: v2
modules:
  - path: proto
lint:
  use:
    - STANDARD
  # gRPC's own definition, whose names are not ours to choose.
  ignore:
    - proto/grpc
  ignore_only:
    # buf would spell DType's prefix D_TYPE_.
    ENUM_VALUE_PREFIX:
      - proto/tensorwell/v1/spec.proto
