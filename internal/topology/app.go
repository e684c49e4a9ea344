package topology

import (
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/stagebell/stagebell/subjects"
)

// Agents of type nats and triggers reach an application's subjects and streams, often with the mesh's own credentials.
// The checks in this file keep them away from the server's and the mesh's. Each also guards the default namespace, so
// whoever does not know the namespace yet passes [subjects.Default].

// maxAppSubject leaves room, in the 4 KiB that a server reads of a line, for a reply subject.
const maxAppSubject = 2 << 10

// CheckAppSubject returns why nothing may be sent to a subject, if it is not an application's.
func CheckAppSubject(n subjects.Namespace, subject string) error {
	if err := CheckAppFilter(n, subject); err != nil {
		return err
	}
	if slices.ContainsFunc(strings.Split(subject, "."), isWildcard) {
		return fmt.Errorf("the subject %q has a wildcard, and a request goes to one subject: name it in full", subject)
	}
	return nil
}

// CheckAppFilter is [CheckAppSubject] for a subject that is read, which may have wildcards after its first token.
func CheckAppFilter(n subjects.Namespace, filter string) error {
	if len(filter) > maxAppSubject {
		return fmt.Errorf("the subject is longer than the limit of %d bytes", maxAppSubject)
	}
	tokens := strings.Split(filter, ".")
	first := tokens[0]
	namespace := subjects.Namespace(strings.TrimSuffix(first, "=relay"))
	switch {
	case slices.Contains(tokens, "") || !printable(filter) || slices.Contains(tokens[:len(tokens)-1], ">"):
		return fmt.Errorf("%q is not a subject: write words with dots between them and no spaces, such as orders.created", filter)
	case isWildcard(first):
		return fmt.Errorf("the subject %q begins with a wildcard, so it covers the mesh's own: name its first word", filter)
	case first[0] == '$', strings.HasPrefix(first, "_INBOX"):
		return fmt.Errorf("the subject %q is the NATS server's own, as are all that begin with $ or _INBOX: name one of your application", filter)
	case namespace == n, namespace == subjects.Default:
		return fmt.Errorf("the subject %q is the mesh's own, as are all that begin with %q: name one of your application", filter, first+".")
	}
	return nil
}

// CheckAppStream returns why a stream may not be read, if it is not an application's.
func CheckAppStream(n subjects.Namespace, stream string) error {
	if stream == "" || len(stream) > 255 || !printable(stream) || strings.ContainsAny(stream, `.*>/\`) {
		return fmt.Errorf(`%.300q is not a stream's name, which has at most 255 bytes, and no space, dot, *, >, / or \`, stream)
	}
	if stream[0] == '$' {
		return fmt.Errorf("the stream %q is the NATS server's own: name one of your application", stream)
	}
	for _, namespace := range []subjects.Namespace{n, subjects.Default} {
		for _, own := range ownStreams {
			if stream == own(namespace) {
				return fmt.Errorf("the stream %q is the mesh's own: name one of your application", stream)
			}
		}
	}
	return nil
}

// ownStreams names every stream of a mesh.
var ownStreams = []func(subjects.Namespace) string{
	RunStream, MetaStream, MemoryStream, ValueStream, ArchiveStream, CatalogStream, InboxStream, OutboxStream, RefusedStream,
	SummonStream, TriggerStream, EarlyStream, ChoiceStream, ReceiptStream,
}

func isWildcard(token string) bool { return token == "*" || token == ">" }

func printable(text string) bool {
	return utf8.ValidString(text) && !strings.ContainsFunc(text, func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) })
}
