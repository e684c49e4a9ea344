FROM golang:1.26.8-alpine AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -ldflags="-s -w" -o /out/ ./cmd/stagebell

# Alpine has the sh, awk and sed that simple command agents need. Install what yours need here.
FROM alpine:3
COPY --from=build /out/stagebell /usr/local/bin/
# A new volume takes its owner and mode from the folder that it is mounted on.
RUN adduser -D -u 10001 stagebell && \
    install -d -o stagebell -m 700 /keys /for-nodes /for-coordinator /for-worker /index
USER stagebell
CMD ["stagebell", "--help"]
