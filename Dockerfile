# docker build --target cpu --tag convserve:cpu .
# docker build --target gpu --tag convserve:gpu .
#
# deploy/replay_image.py runs these steps without Docker, and knows only the forms used here.

FROM debian:bookworm-20260824-slim@sha256:88200866dfff7ea7f5cbcb6ec7c8a701889efe6fe859fe64d6990e4b07ea4171 AS base

FROM base AS toolchain
WORKDIR /src
COPY scripts/install-deps scripts/
RUN scripts/install-deps build

FROM base AS runtime
RUN useradd --uid 10001 --no-create-home --shell /usr/sbin/nologin convserve
ENV CONVSERVE_LISTEN=0.0.0.0:50051 CONVSERVE_METRICS_LISTEN=0.0.0.0:9464
EXPOSE 50051 8000 9464
HEALTHCHECK --interval=10s --timeout=5s --start-period=60s CMD ["convserve", "health"]
ENTRYPOINT ["convserve-server"]

FROM toolchain AS build-cpu
COPY . .
RUN scripts/stage-image /stage

FROM runtime AS cpu
COPY --from=build-cpu /stage/packages /usr/local/share/convserve/
RUN apt-get update \
 && xargs apt-get install --yes --no-install-recommends </usr/local/share/convserve/packages \
 && rm -rf /var/lib/apt/lists/*
COPY --from=build-cpu /stage/bin /usr/local/bin/
ENV CONVSERVE_DEVICE=cpu
USER 10001:10001

# NVIDIA has no Debian base image, so CUDA and cuDNN come from its wheels.
FROM toolchain AS build-gpu
RUN apt-get update && apt-get install --yes --no-install-recommends python3-pip \
 && pip install --no-cache-dir --no-deps --target /wheels \
      nvidia-cublas==13.1.0.3 nvidia-cuda-cccl==13.0.85 nvidia-cuda-crt==13.0.88 \
      nvidia-cuda-nvcc==13.0.88 nvidia-cuda-nvrtc==13.0.88 nvidia-cuda-runtime==13.0.96 \
      nvidia-cudnn-cu13==9.19.0.56 nvidia-nvvm==13.0.88 \
 && mv /wheels/nvidia/cu13 /usr/local/cuda \
 && mv /wheels/nvidia/cudnn/include/*.h /usr/local/cuda/include/ \
 && mv /wheels/nvidia/cudnn/lib/*.so.9 /usr/local/cuda/lib/ \
 && ln -s lib /usr/local/cuda/lib64 \
 && ln -s libcudart.so.13 /usr/local/cuda/lib/libcudart.so \
 && ln -s libcudnn.so.9 /usr/local/cuda/lib/libcudnn.so
COPY . .
RUN CONVSERVE_REQUIRE_CUDA=1 scripts/stage-image /stage

FROM runtime AS gpu
# cuDNN opens cuBLASLt and NVRTC as it runs.
COPY --from=build-gpu /usr/local/cuda/lib/libcudnn*.so.9 /usr/local/cuda/lib/libcublasLt.so.13 \
     /usr/local/cuda/lib/libnvrtc.so.13 /usr/local/cuda/lib/libnvrtc-builtins.so.13.0 \
     /usr/local/cuda/lib/
COPY --from=build-gpu /stage/packages /usr/local/share/convserve/
RUN apt-get update \
 && xargs apt-get install --yes --no-install-recommends </usr/local/share/convserve/packages \
 && rm -rf /var/lib/apt/lists/*
COPY --from=build-gpu /stage/bin /usr/local/bin/
# Some clusters mount the driver's libraries at /usr/local/nvidia.
ENV LD_LIBRARY_PATH=/usr/local/cuda/lib:/usr/local/nvidia/lib64 \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 10001:10001
