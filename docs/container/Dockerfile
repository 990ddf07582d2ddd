# `make container` puts this file beside the wheel and the pins, in build/container.
FROM python:3.11-slim
RUN useradd --create-home --uid 1000 fairwhy
USER fairwhy
WORKDIR /home/fairwhy
ENV FAIRWHY_HOME=/home/fairwhy/state HF_HOME=/home/fairwhy/state/hub PATH=/home/fairwhy/venv/bin:$PATH

# For a GPU, build with --build-arg TORCH_INDEX=https://pypi.org/simple.
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
COPY requirements.txt ./
RUN python -m venv venv && mkdir state
RUN pip install --no-cache-dir --no-deps --constraint requirements.txt --index-url "$TORCH_INDEX" torch
COPY *.whl ./
RUN pip install --no-cache-dir --constraint requirements.txt *.whl

EXPOSE 7860
CMD ["fairwhy", "serve", "--host", "0.0.0.0"]
