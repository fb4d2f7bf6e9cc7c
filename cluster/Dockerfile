# From the top of a checkout: docker build -f cluster/Dockerfile -t vestige .
# The wheels bring CUDA's libraries, and the container runtime brings the driver.
FROM python:3.11-slim-bookworm

# Triton compiles vLLM's kernels at run time, KubeRay's probes use wget, and Ray's launcher rsync and ssh.
RUN apt-get update && apt-get install -y --no-install-recommends build-essential openssh-client rsync wget \
    && rm -rf /var/lib/apt/lists/*

WORKDIR /opt/vestige
COPY pyproject.toml README.md LICENSE ./
COPY requirements requirements
COPY platform platform
COPY methods methods
COPY benchmarks benchmarks
COPY jobs jobs
RUN pip install --no-cache-dir -c requirements/gpu.txt ".[all,vllm]"

RUN useradd --create-home --uid 1000 ray
USER ray
WORKDIR /home/ray
# Ray's launcher mounts files under HOME, and NVIDIA's runtime shows no GPU unless it is asked to.
ENV HOME=/home/ray NVIDIA_VISIBLE_DEVICES=all NVIDIA_DRIVER_CAPABILITIES=compute,utility
# Without this file, Ray asks the metadata addresses which cloud it is on.
RUN echo '{}' > ray_bootstrap_config.yaml
ENV RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0 VLLM_NO_USAGE_STATS=1 DO_NOT_TRACK=1 MLFLOW_DISABLE_TELEMETRY=true
CMD ["vestige", "--help"]
