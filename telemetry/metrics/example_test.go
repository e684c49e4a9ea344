package metrics_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"

	"github.com/stagebell/stagebell/mesh"
	"github.com/stagebell/stagebell/telemetry/metrics"
)

func Example() {
	monitor := metrics.New()
	m, err := mesh.Start(context.Background(), mesh.Config{Monitor: monitor})
	if err != nil {
		panic(err)
	}
	defer m.Close()
	mux := http.NewServeMux()
	mux.Handle("/metrics", monitor.Handler())
	mux.HandleFunc("/healthz", monitor.Alive)
	mux.HandleFunc("/readyz", monitor.Ready)

	reply := httptest.NewRecorder()
	mux.ServeHTTP(reply, httptest.NewRequest(http.MethodGet, "/readyz", nil))
	fmt.Println(reply.Code)
	// Output: 200
}
