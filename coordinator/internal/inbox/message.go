package inbox

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/engine/reducer"
	"github.com/stagebell/stagebell/internal/naming"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/internal/streams"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/subjects"
)

// message is one for the engine or, with err, the reason why there is none.
type message struct {
	reducer.Message
	err    error
	about  schemas.Refusal
	place  stored.Place
	weight int64
	shared bool // it holds that weight of its machine's share
}

// named reports whether a start's sender chose the run's id, and so can write to the run before it exists.
func (m *message) named() bool { return m.about.Run != generatedID(m.place) }

func (m *message) arrival() stored.Arrival {
	return stored.Arrival{Time: m.about.Time, Seq: m.place.Seq}
}

// generatedID names a run by the place of its start, so that taking the start twice makes one run.
func generatedID(place stored.Place) string {
	return strconv.FormatInt(int64(place.Stream), 36) + "-" + strconv.FormatUint(place.Seq, 10)
}

func read(msg *streams.Message, place stored.Place, stamp schemas.Time) *message {
	m := &message{about: schemas.Refusal{Time: stamp, Subject: msg.Subject, Body: msg.Data}, place: place, weight: startWeight}
	m.Message, m.err = Parse(msg, place, stamp, &m.about)
	if _, isAnswer := m.Message.(reducer.Answer); isAnswer && m.err == nil {
		m.weight = answerWeight
	}
	m.weight = min(m.weight+int64(len(msg.Data)), share)
	return m
}

// Parse turns a message into one for the reducer. It notes in about the run and machine that the
// message names, as far as they are sound.
func Parse(msg *streams.Message, place stored.Place, stamp schemas.Time, about *schemas.Refusal) (reducer.Message, error) {
	tokens := topology.Split(msg.Subject)
	kind, name, rest := tokens[0], tokens[1], tokens[2:]
	var submitter string
	if kind != subjects.KindAnswer {
		rest, submitter = topology.CutSubmitter(rest)
	}
	if len(rest) > 1 || kind == subjects.KindStart && len(rest) > 0 {
		return nil, errors.New("the subject has too many tokens (write a dot in a name as =)")
	}
	if kind == subjects.KindAnswer {
		if err := naming.Check("run id", name); err != nil {
			return nil, err
		}
		about.Run = name
		return readAnswer(msg, rest, place, stamp)
	}
	if err := naming.CheckCallee("machine", topology.Unescape(name)); err != nil {
		return nil, err
	}
	about.Machine = topology.Unescape(name)
	var request protocol.StartRequest
	if kind == subjects.KindInput {
		request.Input = string(msg.Data)
		if len(rest) > 0 {
			request.ID = rest[0]
		}
	} else if len(msg.Data) > 0 {
		if err := codec.DecodeJSON(msg.Data, &request); err != nil {
			return nil, fmt.Errorf(`the body must be JSON with any of "id", "input", "context", "thread" and "priority": %s`, codec.Misfit(err))
		}
	}
	request.Machine = cmp.Or(request.Machine, about.Machine)
	if request.Machine != about.Machine {
		return nil, fmt.Errorf("the subject names %s, but the body another machine", about.Machine)
	}
	if _, own := topology.SubmitterLabel(request.Thread); own && submitter == "" { // an older server.conf does not name a submitter
		return nil, errors.New("the thread is a submitter's, and the subject does not tell who has sent the start: use the API")
	}
	request.ID = cmp.Or(request.ID, generatedID(place))
	start, err := reducer.StartOf(&request)
	if err == nil {
		about.Run = request.ID
	}
	return start.By(submitter), err
}

func readAnswer(msg *streams.Message, field []string, place stored.Place, stamp schemas.Time) (reducer.Message, error) {
	answer := reducer.Answer{Stamp: stamp, Place: place}
	var given protocol.Given
	var err error
	if len(field) > 0 {
		given.Text = map[string]string{field[0]: string(msg.Data)}
	} else if err = codec.DecodeJSON(msg.Data, &given.Context); err != nil {
		return nil, fmt.Errorf(`the body must be JSON such as {"field": "value"}, or the subject must end in the field: %s`, codec.Misfit(err))
	}
	if visit := msg.Header.Get(protocol.VisitHeader); visit != "" {
		if answer.Visit, err = strconv.Atoi(visit); err != nil || answer.Visit < 1 {
			return nil, fmt.Errorf("the header %s must be a number from 1, not %q", protocol.VisitHeader, codec.Cut(visit, 40))
		}
	}
	answer.Fields, err = reducer.Offers(given)
	return answer, err
}
