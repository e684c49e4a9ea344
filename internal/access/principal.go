package access

import "strings"

// Principal is who asks. The zero value may do everything.
type Principal struct {
	// Submitter, if set, may see only the runs that it started, and nothing private of those.
	Submitter string `json:"submitter,omitempty"`
	// User is the name of its key or token, if a door knows that. It is only for the history.
	User string `json:"user,omitempty"`
	// Role is set by a door that no NATS server guards.
	Role Role `json:"role,omitempty"`
	// Model means that a model asks in its name. It then sees only root runs, and sees and answers those as their submitter would.
	Model bool `json:"model,omitempty"`
	// OnlyOffered keeps it from starting anything but what is Offered.
	OnlyOffered bool     `json:"onlyOffered,omitempty"`
	Offered     []string `json:"offered,omitempty"`
}

// RoleOf returns the role of a user that has an account of its own, and "" for any other name.
func RoleOf(user string) Role {
	word, _, _ := strings.Cut(user, "-")
	switch role := Role(word); role {
	case Submitter, Approver, Observer, Worker:
		return role
	}
	return ""
}
