# Both programs and a CA bundle, and nothing else. From the top of the repository:
#
#   docker build -f docker/Dockerfile -t readiness .
#
# To compile and pull nothing, give an unpacked release archive and a folder with ca-certificates.crt:
#
#   docker build -f docker/Dockerfile -t readiness --build-context build=DIR \
#     --build-context release=DIR --build-context certificates=/etc/ssl/certs docker

FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN archive=$(docker/release --archive-only) && mv "${archive%.tar.gz}" /release

FROM scratch AS release
COPY --from=build /release /

FROM scratch AS certificates
COPY --from=build /etc/ssl/certs/ca-certificates.crt /

# With no shell, this is the way to make a folder.
FROM scratch AS folder
WORKDIR /empty

FROM scratch
COPY --from=certificates /ca-certificates.crt /etc/ssl/certs/
COPY --from=release /bin/ /usr/local/bin/
COPY --from=release /share/doc/readiness/*LICENSE* /usr/share/doc/readiness/
COPY --from=folder --chown=10000:10000 /empty /var/lib/readiness
# The user and the home of Hermes's own image. Nobody else can read that home.
USER 10000:10000
ENV HERMES_HOME=/opt/data \
    PATH=/usr/local/bin \
    READINESS_LISTEN=0.0.0.0:8641 \
    READINESS_STATE_DIR=/var/lib/readiness
EXPOSE 8641
# Whether the sidecar works, not the gateway: restarting this container would not mend that.
HEALTHCHECK --interval=30s --timeout=10s CMD ["readiness-server", "healthcheck"]
CMD ["readiness-server"]
