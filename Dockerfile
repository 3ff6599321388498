# Any image with Python 3.11 or later and its venv module, glibc, a shell and coreutils.
ARG BASE=docker.io/library/python:3.13-slim

FROM ${BASE} AS build
ARG EXTRAS=postgres,otel
ENV UV_COMPILE_BYTECODE=1 UV_CONSTRAINT=/src/constraints.txt UV_NO_CACHE=1 VIRTUAL_ENV=/opt/weir
WORKDIR /src
# The dependencies first, so that a change to the code does not install them again.
COPY pyproject.toml constraints.txt ./
RUN python3 -m venv /opt/uv \
    && /opt/uv/bin/pip install --no-cache-dir --constraint constraints.txt uv \
    && python3 -m venv --without-pip /opt/weir \
    && /opt/uv/bin/uv pip install --requirements pyproject.toml --extra "${EXTRAS}"
COPY . .
RUN /opt/uv/bin/uv pip install --no-deps .

FROM ${BASE}
COPY --from=build /opt/weir /opt/weir
RUN install --directory --owner 10001 --group 10001 --mode 700 /data
ENV PATH=/opt/weir/bin:${PATH} WEIR_HOST=0.0.0.0 WEIR_PORT=4000 WEIR_DATA_DIR=/data
# Weir reads weir.yaml from here, if there is one.
WORKDIR /etc/weir
# A number, so that Kubernetes can tell that it is not root.
USER 10001:10001
VOLUME /data
EXPOSE 4000
# Not urllib, which would go through HTTP_PROXY.
HEALTHCHECK --interval=10s --timeout=5s --start-period=30s CMD ["python3", "-c", \
    "import http.client, os; \
    weir = http.client.HTTPConnection('localhost', int(os.environ['WEIR_PORT'])); \
    weir.request('GET', '/healthz'); \
    raise SystemExit(weir.getresponse().status != 200)"]
# No shell in between, so SIGTERM reaches Weir and starts the drain.
ENTRYPOINT ["weir"]
CMD ["serve"]
