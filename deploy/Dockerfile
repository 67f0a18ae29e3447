# Built from the repository's root: docker build -f deploy/Dockerfile .
FROM python:3.11-slim

COPY . /source
RUN pip install --no-cache-dir --constraint /source/constraints.txt /source \
    && useradd --uid 10001 --home-dir /data closecall \
    && install -d -o closecall -m 700 /data /backups

USER closecall
ENV CLOSECALL_DB=/data/closecall.duckdb
VOLUME ["/data", "/backups"]
EXPOSE 8501
HEALTHCHECK --start-period=60s \
    CMD ["python", "-c", "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8501/api/health')"]
CMD ["closecall", "serve", "--host", "0.0.0.0", "--port", "8501", "--no-browser", "--json-logs", "--backups", "/backups"]
