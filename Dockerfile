ARG BUILDER=golang:1.26

FROM $BUILDER AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION
ARG COMMIT
# timetzdata: the final image has no time zones of its own, and an upgrade schedule follows TZ.
RUN cli=$(go list -m)/internal/cli \
 && CGO_ENABLED=0 go build -trimpath -tags timetzdata -o /out/usr/bin/drover \
      -ldflags "-s -w ${VERSION:+-X $cli.version=$VERSION} ${COMMIT:+-X $cli.commit=$COMMIT}" . \
 && mkdir -m 1777 /out/tmp

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out /
ENV DROVER_LISTEN=0.0.0.0:7420
VOLUME /var/lib/drover
EXPOSE 7420
HEALTHCHECK --interval=10s --timeout=5s --start-period=30s CMD ["drover", "health"]
ENTRYPOINT ["drover"]
CMD ["serve"]
