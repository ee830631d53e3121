FROM python:3.13-slim AS build
COPY . /source
RUN python -m venv /opt/brakeline \
    && /opt/brakeline/bin/pip install --no-cache-dir --constraint /source/constraints.txt "/source[server]"

FROM python:3.13-slim
RUN useradd --uid 10001 --create-home brakeline && install -d -o brakeline -m 700 /data
COPY --from=build /opt/brakeline /opt/brakeline
ENV PATH=/opt/brakeline/bin:$PATH BRAKELINE_DATA_DIR=/data BRAKELINE_LOG_FORMAT=json
USER 10001
WORKDIR /data
VOLUME /data
EXPOSE 8000
CMD ["brakeline", "serve", "--host", "0.0.0.0"]
