# The environment of `.ci/run frameworks`: CPU builds, at the versions that the profiles name.
name: tensorwell-frameworks
channels:
  - conda-forge
dependencies:
  # The subprocess module of 3.12.0 forks, and grpcio can then crash the child before its exec.
  - python >=3.12.1,<3.13
  - numpy 2.5.4
  # pip's build would bring gigabytes of CUDA libraries.
  - pytorch-cpu 2.13.0
  - pip
  - pip:
      # conda-forge's build needs an older Protobuf than its PyTorch does.
      - jax==0.10.2

      # cuRAND's device header and those that it includes, as the reference for torch-cuda.
      - nvidia-curand==10.4.*
      - nvidia-cuda-runtime==13.0.*
      - nvidia-cuda-crt==13.0.*
      - nvidia-cuda-cccl==13.0.*

      # References for the low-bit dtypes and the quantisers.
      - gfloat==0.5.2
      - torchao==0.18.0
      - safetensors>=0.7

      # To read models and run them. Transformers 4 is stricter about checkpoints than 5.
      - accelerate==1.16.0
      - ai-edge-litert==2.4.1
      - onnx==1.24.0
      - onnxruntime==1.32.0
      - polygraphy==0.53.6
      - transformers==4.57.6

      # To build the package and test it.
      - nanobind>=3.0,<4
      - ml_dtypes>=0.5
      - tqdm>=4.60
      - grpcio>=1.51
      - s3fs>=2024.12
      - xxhash>=3.2
      - pytest>=8
      - pytest-xdist>=3.6
