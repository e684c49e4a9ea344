package telemetry_test

import (
	"context"
	"log"

	"github.com/stagebell/stagebell/telemetry"
)

func ExampleStart() {
	stop, err := telemetry.Start(context.Background(), telemetry.Config{Service: "ocr"})
	if err != nil {
		log.Print("going on without traces: ", err)
	}
	defer stop()
}
