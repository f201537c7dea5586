# docs/deployment.md says how to run it.
FROM python:3.13-slim AS build
ARG EXTRAS=calendars,ccxt,notify,postgres,strategies
WORKDIR /src
COPY . .
RUN sh deploy/install.sh /opt/ordergate "$EXTRAS"

FROM python:3.13-slim
COPY --from=build /opt/ordergate /opt/ordergate
RUN useradd --uid 10001 --no-create-home --home-dir /var/lib/ordergate ordergate \
    && install -d -o ordergate -g ordergate -m 700 /var/lib/ordergate
ENV PATH=/opt/ordergate/bin:$PATH ORDERGATE_DB=/var/lib/ordergate/ordergate.db
USER 10001
WORKDIR /var/lib/ordergate
VOLUME /var/lib/ordergate
EXPOSE 8470
# Not urllib, which would go through a proxy that the environment names.
HEALTHCHECK --interval=10s --timeout=5s --start-period=5m \
    CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8470); c.request('GET', '/readyz'); raise SystemExit(c.getresponse().status != 200)"]
ENTRYPOINT ["ordergate"]
# It refuses this address unless the file has a token.
CMD ["serve", "--config", "/etc/ordergate/gateway.toml", "--host", "0.0.0.0"]
