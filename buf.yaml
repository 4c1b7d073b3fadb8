version: v2
modules:
  - path: proto
# Against each release in tests/released. FILE also protects the names in generated code.
breaking:
  use:
    - FILE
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
