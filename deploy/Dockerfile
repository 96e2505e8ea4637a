# UNTESTED: this project's checks neither build nor run this image.
# Build from the top of the repository: docker build -f deploy/Dockerfile -t meter .
FROM python:3.12-slim AS build
WORKDIR /source
COPY pyproject.toml README.md ./
COPY meter meter
COPY migrations migrations
COPY pricebooks pricebooks
RUN python -m venv /opt/meter && /opt/meter/bin/pip install --no-cache-dir '.[postgres,stripe]'

FROM python:3.12-slim
COPY --from=build /opt/meter /opt/meter
RUN useradd --uid 10001 --user-group --home-dir /data meter \
    && install -d -o meter -g meter -m 0700 /data
USER meter
WORKDIR /data
# Holds the spool, so it must outlive the container even when the ledger is on PostgreSQL.
VOLUME /data
# On these addresses meter starts only with METER_TAP_TOKEN and METER_ADMIN_TOKEN set.
ENV PATH=/opt/meter/bin:$PATH \
    METER_DB=/data/meter.db \
    METER_TAP=0.0.0.0:8471 \
    METER_API=0.0.0.0:8470 \
    METER_LOG_FORMAT=json
EXPOSE 8470 8471
HEALTHCHECK --start-period=30s \
    CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8470/readyz')"]
ENTRYPOINT ["meter"]
CMD ["serve"]
