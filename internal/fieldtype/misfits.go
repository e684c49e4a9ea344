package fieldtype

import "github.com/stagebell/stagebell/internal/codec"

// Misfits is an error that also says what is wrong with each of several values, by their names.
type Misfits struct {
	Cause error
	Of    map[string]string
}

func (m *Misfits) Error() string { return m.Cause.Error() }
func (m *Misfits) Unwrap() error { return m.Cause }

// Add notes a value's fault, unless it has one, or so many have that they might not fit in a reply. The first of all is the Cause.
func (m *Misfits) Add(name string, fault error) {
	const most, bytesOfEach = 100, 500
	if m.Of == nil {
		m.Cause, m.Of = fault, map[string]string{}
	}
	if name = codec.Cut(name, bytesOfEach); m.Of[name] == "" && len(m.Of) < most {
		m.Of[name] = codec.Cut(fault.Error(), bytesOfEach)
	}
}

// Err is nil if nothing has been added.
func (m *Misfits) Err() error {
	if m.Cause == nil {
		return nil
	}
	return m
}
