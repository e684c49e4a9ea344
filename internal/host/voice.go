package host

import "context"

// Voice is what a call can tell its readers besides more text.
type Voice interface {
	// Mark returns a function that withdraws all that is streamed from now on.
	Mark() (withdraw func())
	// Tool tells of a tool call, with one of the phases of a token.
	Tool(name, use, phase string)
}

// VoiceOf returns the voice of the attempt that a context belongs to, or one that nobody hears.
func VoiceOf(ctx context.Context) Voice {
	if voice, ok := ctx.Value(callKey{}).(Voice); ok {
		return voice
	}
	return mute{}
}

type mute struct{}

func (mute) Mark() func()        { return func() {} }
func (mute) Tool(_, _, _ string) {}
