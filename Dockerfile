FROM python:3.11-slim-bookworm AS base
RUN useradd --uid 10001 --groups dialout,video --create-home cellsense
RUN install -d -o cellsense /state /config
RUN python3 -m venv /opt/cellsense
ENV PATH=/opt/cellsense/bin:$PATH
# `--build-arg EXTRAS=basler,lsl` adds the libraries of those drivers. RealSense's needs libusb, which its wheel lacks.
ARG EXTRAS
RUN if [ -n "$EXTRAS" ]; then apt-get update -qq && apt-get install -qq --yes --no-install-recommends libusb-1.0-0; fi
COPY . /src
RUN pip install --quiet --no-cache-dir "/src${EXTRAS:+[$EXTRAS]}"
ENV XDG_STATE_HOME=/state
ENV CELLSENSE_CONFIG=/config/cell.toml
ENV CELLSENSE_HTTP__HOST=0.0.0.0
ENV CELLSENSE_URL_FILE=/tmp/cellsense.url
WORKDIR /config
VOLUME /state
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=5s --start-period=20s CMD ["python3", "-m", "cellsense.app.healthcheck"]
ENTRYPOINT ["cellsense"]
CMD ["run"]

# `docker build --target train .` adds what training jobs need.
FROM base AS train
RUN pip install --quiet --no-cache-dir torch==2.13.0
RUN pip install --quiet --no-cache-dir "/src[train]"
USER cellsense

FROM base AS daemon
USER cellsense
