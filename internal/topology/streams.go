package topology

import (
	"crypto/sha256"
	"encoding/hex"
	"strings"

	"github.com/stagebell/stagebell/subjects"
)

// RunStream is the stream behind the KV bucket with one key for each run.
func RunStream(n subjects.Namespace) string { return "KV_" + string(n) + "_runs" }

// MetaStream is the stream behind the KV bucket with the store's format and the leader's lease.
func MetaStream(n subjects.Namespace) string { return "KV_" + string(n) + "_meta" }

// MemoryStream is the stream behind the KV bucket with what agents remember.
func MemoryStream(n subjects.Namespace) string { return "KV_" + string(n) + "_memory" }

// ValueStream holds values by reference.
func ValueStream(n subjects.Namespace) string { return string(n) + "_VALUES" }

// ArchiveStream holds the segments.
func ArchiveStream(n subjects.Namespace) string { return string(n) + "_ARCHIVE" }

// CatalogStream holds the applied definitions.
func CatalogStream(n subjects.Namespace) string { return string(n) + "_CATALOG" }

// InboxStream holds input, starts and answers until they are applied.
func InboxStream(n subjects.Namespace) string { return string(n) + "_INBOX" }

// OutboxStream holds endings and emitted events.
func OutboxStream(n subjects.Namespace) string { return string(n) + "_OUTBOX" }

// RefusedStream holds inbox messages that could not be applied.
func RefusedStream(n subjects.Namespace) string { return string(n) + "_REFUSED" }

// SummonStream is the work queue.
func SummonStream(n subjects.Namespace) string { return string(n) + "_SUMMONS" }

// Record holds the revisions of one run.
func Record(n subjects.Namespace, run string) string { return "$KV." + string(n) + "_runs." + run }

// Memory holds one key of what agents remember.
func Memory(n subjects.Namespace, key string) string { return "$KV." + string(n) + "_memory." + key }

// Meta holds one of the mesh's own few keys.
func Meta(n subjects.Namespace, key string) string { return "$KV." + string(n) + "_meta." + key }

// MemoryKey names a thread's memory in one namespace of agents. It begins with its [MemoryFamily] and a dot.
// Life is that of the summon.
func MemoryKey(thread, life, namespace string) string {
	return MemoryFamily(thread, life) + "." + hash(hash(thread)+namespace)
}

// MemoryFamily is shared by the threads of one life that are the same up to their first "/", as a root
// run's own thread and those of its forEach items are.
func MemoryFamily(thread, life string) string {
	family, _, _ := strings.Cut(thread, "/")
	if life != "" {
		family += "/" + life
	}
	return hash(family)
}

func hash(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:16])
}

// Revision has the headers of each revision as it is stored, at most once.
func Revision(n subjects.Namespace, run string) string { return string(n) + ".revision." + run }

// Value holds one part of a stored value.
func Value(n subjects.Namespace, key string) string { return string(n) + ".value." + key }

// Archive holds the segments to which the bucket's older entries have moved.
func Archive(n subjects.Namespace) string { return string(n) + ".archive" }

// Catalog holds one entry for each apply.
func Catalog(n subjects.Namespace) string { return string(n) + ".catalog" }
