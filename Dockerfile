# docker build -t holdfast .
#
# Give settings as HOLDFAST_* variables or in the file that HOLDFAST_CONFIG names, not as flags, so
# that the health check and `docker exec NAME holdfast ...` see them too.

FROM debian:12-slim AS build
RUN apt-get update && apt-get install -y --no-install-recommends dpkg-dev file
WORKDIR /src
COPY . .
RUN scripts/build && cpack --config build/CPackConfig.cmake -B /out

FROM debian:12-slim
COPY --from=build /out/holdfast_*.deb /tmp/
# A fixed id, for Kubernetes' runAsNonRoot and for the owner of volumes.
RUN useradd --uid 10001 --user-group --home-dir /var/lib/holdfast --shell /usr/sbin/nologin holdfast \
    && install -d -m 0700 -o holdfast -g holdfast /var/lib/holdfast \
    && apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates /tmp/holdfast_*.deb \
    && rm -rf /tmp/holdfast_*.deb /var/lib/apt/lists/*
USER 10001:10001
ENV XDG_STATE_HOME=/var/lib
VOLUME /var/lib/holdfast
EXPOSE 17091 17092
HEALTHCHECK --interval=10s --timeout=5s --start-period=30s CMD ["holdfast", "ready"]
ENTRYPOINT ["holdfast"]
CMD ["serve"]
