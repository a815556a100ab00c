FROM python:3.11-slim-bookworm

# git keeps the dataset versions, LightGBM needs OpenMP, and Triton compiles C when DPO runs on CUDA.
RUN apt-get update && apt-get install -y --no-install-recommends git libgomp1 gcc libc6-dev && rm -rf /var/lib/apt/lists/*

WORKDIR /opt/feedback-pipeline
COPY requirements.lock ./
# For a small image without CUDA, point this at an index that has torch's CPU build.
ARG TORCH_INDEX_URL=
RUN pip install --no-cache-dir ${TORCH_INDEX_URL:+--index-url "$TORCH_INDEX_URL"} $(grep '^torch==' requirements.lock)

COPY pyproject.toml README.md ./
COPY feedback_pipeline feedback_pipeline
RUN pip install --no-cache-dir --constraint requirements.lock '.[pipeline,s3,shared,queue]'

RUN useradd --create-home feedback && install -d -o feedback /home/feedback/.cache
USER feedback
WORKDIR /home/feedback
ENTRYPOINT ["feedback-pipeline"]
CMD ["--help"]
