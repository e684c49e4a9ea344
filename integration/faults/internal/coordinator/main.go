// Command coordinator is a coordinator alone, for a mesh that has its definitions. Building it on a
// patched clock takes a fraction of the time that the whole command does.
package main

import (
	"context"
	"flag"
	"os"

	"github.com/rs/zerolog"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/coordinator"
)

func main() {
	log := zerolog.New(zerolog.ConsoleWriter{Out: os.Stderr, NoColor: true}).Level(zerolog.InfoLevel).With().Timestamp().Logger()
	url := flag.String("server", "", "the mesh")
	lease := flag.Duration("lease", 0, "how long a silent worker keeps a call")
	flag.Parse()
	nc, err := client.Connect(*url)
	if err == nil {
		_, err = coordinator.Start(context.Background(), nc, coordinator.Config{Lease: *lease, TrustSync: true, Log: log})
	}
	if err != nil {
		log.Fatal().Err(err).Send()
	}
	log.Info().Msg("ready")
	select {}
}
