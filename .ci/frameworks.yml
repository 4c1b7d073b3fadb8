# The environment of `.ci/run frameworks`: CPU builds, at the versions that the profiles name.
# frameworks.txt has the packages that come from pip.
name: tensorwell-frameworks
channels:
  - conda-forge
dependencies:
  - python 3.12.15
  - pip 26.2.1
  - numpy 2.5.4
  # pip's build would bring gigabytes of CUDA libraries.
  - pytorch-cpu 2.13.0

  # The Python packages and the numerical libraries that those need.
  - filelock 4.2.0
  - fsspec 2026.9.0
  - gmpy2 2.3.2
  - jinja2 3.1.6
  - markupsafe 3.0.4
  - mkl 2026.1.0
  - mpmath 1.4.1
  - networkx 3.7
  - onednn 3.13.4
  - optree 0.20.0
  - packaging 26.3
  - pybind11 3.0.4
  - setuptools 81.0.0
  - sleef 3.9.0
  - sympy 1.14.0
  - typing_extensions 4.16.0
  - wheel 0.48.0
