package mesh

import (
	"errors"
	"fmt"
	"math"
	"net"
	"regexp"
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
	options.Host = host
	if options.Port == 0 {
		options.Port = server.RANDOM_PORT
	}
	return options, nil
}

func loopback(host string) bool { return host == "localhost" || net.ParseIP(host).IsLoopback() }

func startServer(options *server.Options, logger *serverLog) (*server.Server, error) {
	s, err := server.NewServer(options)
	if err != nil {
		return nil, err
	}
	s.SetLogger(logger, false, false)
	s.Start()
	for ready := false; !ready && logger.failure() == nil; {
		ready = s.ReadyForConnections(100 * time.Millisecond)
	}
	if err := logger.failure(); err != nil {
		stopServer(s)
		return nil, err
	}
	return s, nil
}

func stopServer(s *server.Server) {
	s.Shutdown()
	s.WaitForShutdown()
}

// serverLog passes on the server's warnings, and keeps what it would have exited for.
type serverLog struct {
	log zerolog.Logger
	// fail hears of trouble with the files, of which the server tells in no other way.
	fail  func(cause string)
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

// trouble matches the format of a line, which holds no client's text, about a write that has failed or a block that is bad.
var trouble = regexp.MustCompile(`(?i)critical write error|disabling JetStream|will be DISABLED|indexCacheBuf corrupt`)

// unreadable matches an error from reading a block that is bad or gone.
var unreadable = regexp.MustCompile(`^(malformed or corrupt message|message block data missing)`)

func (l *serverLog) pass(line *zerolog.Event, format string, args []any) {
	line.Msgf("nats: "+format, args...)
	cause, failed := fmt.Sprintf(format, args...), trouble.MatchString(format)
	for _, arg := range args {
		if err, ok := arg.(error); ok {
			cause, failed = err.Error(), failed || unreadable.MatchString(err.Error())
		}
	}
	if failed {
		l.fail(cause)
	}
}

func (l *serverLog) Errorf(format string, args ...any) { l.pass(l.log.Error(), format, args) }
func (l *serverLog) Warnf(format string, args ...any)  { l.pass(l.log.Warn(), format, args) }
func (l *serverLog) Noticef(string, ...any)            {}
func (l *serverLog) Debugf(string, ...any)             {}
func (l *serverLog) Tracef(string, ...any)             {}
