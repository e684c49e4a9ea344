package a2a

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"

	protocol "github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/google/uuid"

	"github.com/stagebell/stagebell/stageworker"
)

const entryVersion = 1

// entry is a checkpoint: the remote task that an attempt follows.
type entry struct {
	V     int             `json:"v"`
	Turn  int             `json:"turn"`
	Token string          `json:"token"` // of the attempt
	Task  protocol.TaskID `json:"task"`
	// Number counts the turn's tasks, from 1.
	Number int `json:"number"`
	// Ended says that the attempt saw the task's end. If there is another attempt, that end would not do.
	Ended bool `json:"ended,omitempty"`
	// Resumed is the summon's count of suspensions.
	Resumed int `json:"resumed,omitempty"`
	// Answers counts those that the task has been sent. Answered is the mark of the last one's question, and Sending
	// that of one whose answer may be on its way.
	Answers  int    `json:"answers,omitempty"`
	Answered string `json:"answered,omitempty"`
	Sending  string `json:"sending,omitempty"`
	// Refusal is why the task has not taken the last answer.
	Refusal string `json:"refusal,omitempty"`
}

// journal knows this turn's newest task.
type journal struct {
	call *stageworker.Call
	last entry
}

func readJournal(call *stageworker.Call) (*journal, error) {
	saved, err := call.Checkpoints()
	if err != nil {
		return nil, err
	}
	j := &journal{call: call}
	for _, data := range saved {
		var e entry
		if err := json.Unmarshal(data, &e); err != nil || e.V != entryVersion {
			return nil, stageworker.Final(fmt.Errorf("the call has a checkpoint that is not of version %d of the a2a agent", entryVersion))
		}
		if e.Turn == call.Turn {
			j.last = e
		}
	}
	return j, nil
}

// sameAttempt reports whether the last task is this attempt's own, perhaps from another worker or from
// before a suspension.
func (j *journal) sameAttempt() bool {
	return j.last.Token == j.call.Token || j.call.Resumed > j.last.Resumed
}

// inherited is the task to go on with, if there is one.
func (j *journal) inherited() protocol.TaskID {
	if j.last.Ended && !j.sameAttempt() {
		return ""
	}
	return j.last.Task
}

// messageID is the same until the message is known to have made a task, or a retry has changed its text. So an
// agent can tell a message that was sent twice from a new try after a failure.
func (j *journal) messageID(text string) string {
	return uuid.NewHash(sha256.New(), uuid.Nil, fmt.Appendf(nil, "%s %d %d %s", j.call.Key, j.call.Turn, j.last.Number, text), 8).String()
}

func (j *journal) save(task protocol.TaskID, ended bool) error {
	e := j.last
	if task != e.Task {
		e = entry{Task: task, Number: e.Number + 1}
	}
	e.V, e.Turn, e.Token, e.Resumed, e.Ended = entryVersion, j.call.Turn, j.call.Token, j.call.Resumed, ended
	return j.put(e)
}

// answersBefore counts the answers that came before a question. One that was on its way has arrived if the task has moved on.
func (j *journal) answersBefore(q question) int {
	if j.last.Sending != "" && j.last.Sending != q.mark {
		return j.last.Answers + 1
	}
	return j.last.Answers
}

func (j *journal) saveSending(q question) error {
	e := j.last
	e.Answers, e.Sending = j.answersBefore(q), q.mark
	return j.put(e)
}

func (j *journal) saveSent() error {
	e := j.last
	e.Answers, e.Answered, e.Sending, e.Refusal = e.Answers+1, e.Sending, "", ""
	return j.put(e)
}

// saveRefused makes the task's question a new one.
func (j *journal) saveRefused(why string) error {
	e := j.last
	e.Answers, e.Sending, e.Refusal = e.Answers+1, "", why
	return j.put(e)
}

func (j *journal) put(e entry) error {
	if e == j.last {
		return nil
	}
	j.last = e
	data, err := json.Marshal(e)
	if err != nil {
		return err
	}
	return j.call.Checkpoint(data)
}
