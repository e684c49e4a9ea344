package fakeprovider

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"github.com/stagebell/stagebell/stageworker/llm/model"
)

var (
	toolName = regexp.MustCompile(`^[a-zA-Z0-9_-]{1,64}$`)
	callID   = map[Format]*regexp.Regexp{Chat: regexp.MustCompile(`^.{1,40}$`), Responses: regexp.MustCompile(`^.{1,64}$`), Messages: regexp.MustCompile(`^[a-zA-Z0-9_-]+$`)}
)

// check applies the rules that all formats share, and returns the signature for the next reply. A
// signature is a hash of what came before, so it is good only while the conversation is appended to.
func (s *Server) check(r *Request, signatures map[int]string) (string, error) {
	names := map[string]bool{}
	for _, tool := range r.Tools {
		var schema struct{ Type string }
		if !toolName.MatchString(tool.Name) || names[tool.Name] {
			return "", fmt.Errorf("the tool name %q is not valid, or not unique", tool.Name)
		}
		if json.Unmarshal(tool.Parameters, &schema) != nil || schema.Type != "object" {
			return "", fmt.Errorf("the parameters of %s are not an object's schema", tool.Name)
		}
		names[tool.Name] = true
	}
	if len(r.Messages) == 0 || r.Messages[0].Role != model.User {
		return "", errors.New("the first message must be the user's")
	}

	hash := sha256.New()
	before := json.NewEncoder(hash)
	sum := func() string { return hex.EncodeToString(hash.Sum(nil)) }
	_ = before.Encode(s.URL) // no other server's signature is good here
	if r.Format == Messages {
		_ = before.Encode([]any{r.System, r.Tools})
	}
	var (
		open []model.Call
		next string
		ids  = map[string]bool{}
	)
	for i, m := range r.Messages {
		if !slices.EqualFunc(open, m.Results, func(c model.Call, r model.Result) bool { return c.ID != "" && c.ID == r.ID }) {
			return "", fmt.Errorf("message %d does not start with one result for each call, in order", i)
		}
		open = m.Calls
		for _, call := range open {
			if !callID[r.Format].MatchString(call.ID) || r.Format == Messages && ids[call.ID] {
				return "", fmt.Errorf("the call id %q is not valid, or not unique", call.ID)
			}
			ids[call.ID] = true
		}
		if got := signatures[i]; (got != "" || m.Role == model.Assistant && s.signed[next]) && got != next {
			return "", fmt.Errorf("message %d lacks its signature, or what came before it has changed", i)
		}
		_ = before.Encode(m)
		// A paused turn and its sequel are one message, under one signature.
		if m.Role == model.User {
			next = sum()
		}
	}
	if len(open) > 0 {
		return "", errors.New("the last message's calls have no results")
	}
	return next, nil
}
