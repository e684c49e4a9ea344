package subjects

// RunStream is the stream behind the KV bucket with one key for each run.
func (n Namespace) RunStream() string { return "KV_" + string(n) + "_runs" }

// MetaStream is the stream behind the KV bucket with the store's format and the leader's lease.
func (n Namespace) MetaStream() string { return "KV_" + string(n) + "_meta" }

// MemoryStream is the stream behind the KV bucket with what agents remember.
func (n Namespace) MemoryStream() string { return "KV_" + string(n) + "_memory" }

// ValueStream holds values by reference.
func (n Namespace) ValueStream() string { return string(n) + "_VALUES" }

// ArchiveStream holds the segments.
func (n Namespace) ArchiveStream() string { return string(n) + "_ARCHIVE" }

// CatalogStream holds the applied definitions.
func (n Namespace) CatalogStream() string { return string(n) + "_CATALOG" }

// InboxStream holds input, starts and answers until they are applied.
func (n Namespace) InboxStream() string { return string(n) + "_INBOX" }

// OutboxStream holds endings and emitted events.
func (n Namespace) OutboxStream() string { return string(n) + "_OUTBOX" }

// RefusedStream holds inbox messages that could not be applied.
func (n Namespace) RefusedStream() string { return string(n) + "_REFUSED" }

// SummonStream is the work queue.
func (n Namespace) SummonStream() string { return string(n) + "_SUMMONS" }
