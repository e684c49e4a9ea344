package mesh

import (
	"errors"
	"fmt"
	"math"
	"net"
	"strconv"
	"sync"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/rs/zerolog"
)

func serverOptions(config Config) (*server.Options, error) {
	options := &server.Options{
		ServerName: "stagebell", JetStream: true, SyncAlways: true, NoSigs: true, DontListen: config.Listen == "",
		NoSublistCache: true, // nearly every subject is used once
		// Left alone, the server allows three quarters of the space that is free at each start, and so
		// refuses a store that has grown past that.
		JetStreamMaxStore: math.MaxInt64 / 2, JetStreamMaxMemory: 1 << 30,
	}
	if config.Listen == "" {
		return options, nil
	}
	host, port, err := net.SplitHostPort(config.Listen)
	if err == nil {
		options.Port, err = strconv.Atoi(port)
	}
	if err != nil {
		return nil, fmt.Errorf("the address to listen on must be HOST:PORT, not %q", config.Listen)
	}
	if !loopback(host) && config.Access == "" {
		return nil, fmt.Errorf("%s is not a loopback address: %w", config.Listen, ErrNoCredentials)
	}
	if options.Host = host; options.Port == 0 {
		options.Port = server.RANDOM_PORT
	}
	return options, nil
}

func loopback(host string) bool { return host == "localhost" || net.ParseIP(host).IsLoopback() }

func startServer(options *server.Options, log zerolog.Logger) (*server.Server, error) {
	s, err := server.NewServer(options)
	if err != nil {
		return nil, err
	}
	logger := &serverLog{log: log}
	s.SetLogger(logger, false, false)
	s.Start()
	for ready := false; !ready && logger.failure() == nil; {
		ready = s.ReadyForConnections(100 * time.Millisecond)
	}
	if err := logger.failure(); err != nil {
		s.Shutdown()
		s.WaitForShutdown()
		return nil, err
	}
	return s, nil
}

// serverLog passes on the server's warnings, and keeps what it would have exited for.
type serverLog struct {
	log   zerolog.Logger
	mu    sync.Mutex
	fatal error
}

func (l *serverLog) failure() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.fatal
}

func (l *serverLog) Fatalf(format string, args ...any) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.fatal = errors.Join(l.fatal, fmt.Errorf("the NATS server: %s", fmt.Sprintf(format, args...)))
}

func (l *serverLog) Errorf(format string, args ...any) { l.log.Error().Msgf("nats: "+format, args...) }
func (l *serverLog) Warnf(format string, args ...any)  { l.log.Warn().Msgf("nats: "+format, args...) }
func (l *serverLog) Noticef(string, ...any)            {}
func (l *serverLog) Debugf(string, ...any)             {}
func (l *serverLog) Tracef(string, ...any)             {}
