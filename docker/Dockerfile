# One image for the MLflow server, the Prefect server, the deployments and the model server.
# Build it from the repository's root: docker build --file docker/Dockerfile .
FROM python:3.11.13-slim-bookworm

# LightGBM needs OpenMP's library, which the slim image lacks.
RUN apt-get update && apt-get install --yes --no-install-recommends libgomp1 && rm -r /var/lib/apt/lists/*

COPY pyproject.toml README.md constraints.txt /tmp/churngate/
COPY src /tmp/churngate/src
# xgboost-cpu is XGBoost without its libraries for graphics cards.
RUN pip install --no-cache-dir --constraint /tmp/churngate/constraints.txt \
    '/tmp/churngate[servers,dask,lightgbm]' xgboost-cpu \
    && rm -r /tmp/churngate

COPY docker/healthy.py docker/mlflow-auth.ini /etc/churngate/

# A new volume takes its owner from the folder that it is mounted on.
RUN useradd --uid 1000 --create-home churngate \
    && install --directory --owner churngate --group churngate /state /project
USER 1000
WORKDIR /project
ENV CHURNGATE_HOME=/state PYTHONUNBUFFERED=1

CMD ["churngate", "up"]
