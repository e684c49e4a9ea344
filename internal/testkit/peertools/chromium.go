package peertools

import (
	"context"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/stagebell/stagebell/internal/natstest"
)

const browserPatience = 5 * time.Minute // for one test

// Chromium returns the context of a browser that can reach nothing but loopback.
func Chromium(t testing.TB) context.Context {
	t.Helper()
	ctx, stop := context.WithTimeout(t.Context(), browserPatience)
	t.Cleanup(stop)
	ctx, stop = newChromium(ctx, natstest.Program(t, "chromium"))
	t.Cleanup(stop)
	return ctx
}

func newChromium(ctx context.Context, program string) (context.Context, context.CancelFunc) {
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(program),
		chromedp.DisableGPU, chromedp.Flag("disable-quic", true), chromedp.Flag("disable-background-networking", true),
		chromedp.Flag("disable-component-update", true), chromedp.Flag("disable-sync", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"), chromedp.Flag("no-sandbox", os.Geteuid() == 0),
		chromedp.WSURLReadTimeout(time.Minute))
	ctx, free := chromedp.NewExecAllocator(ctx, options...)
	ctx, stop := chromedp.NewContext(ctx)
	return ctx, func() { stop(); free() }
}

// SharedChromium is one such browser for many tests, since to start it takes longer than most of them. TestMain closes it.
type SharedChromium struct {
	start sync.Once
	ctx   context.Context
	stop  context.CancelFunc
	err   error
}

// Window returns the context of a window with cookies and storage of its own.
func (c *SharedChromium) Window(t testing.TB) context.Context {
	t.Helper()
	program := natstest.Program(t, "chromium")
	c.start.Do(func() {
		c.ctx, c.stop = newChromium(context.Background(), program) // it outlasts the test
		c.err = chromedp.Do(c.ctx)
	})
	if c.err != nil {
		t.Fatal(c.err)
	}
	ctx, stop := context.WithTimeout(c.ctx, browserPatience)
	t.Cleanup(stop)
	ctx, stop = chromedp.NewContext(ctx, chromedp.WithNewBrowserContext())
	t.Cleanup(stop)
	return ctx
}

// Close ends the browser, if any test has used it.
func (c *SharedChromium) Close() {
	if c.stop != nil {
		c.stop()
	}
}
